"""Every public name documents its parameters and has an example, and every example in the source runs."""

import doctest
import inspect
import pkgutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import pytest

import streamrec
from streamrec.requests import REQUESTS, documented_parameters

# Beside all that `streamrec` and `streamrec.forest` export.
NAMED_IN_THE_DOCS = {
    "results": "Ranking Explanation",
    "metrics": "measure measure_list calibration calibration_error",
    "features.kernels": "Transaction feature_map gram preference_gram",
    "ranking.pairs": "PairLearner pairs_of",
    "pipelines": "fit_forest",
    "pipelines.serving": "Service",
    "pipelines.experiments": "ExperimentReport",
    "pipelines.shelf_report": "ShelfReport",
    "pipelines.evaluation.report": "Report",
}
# What the package's own modules call on public classes.
INTERNAL_METHODS = {"answer", "assemble", "shop", "tree_limits", "trunk_limits", "seed"}

PUBLIC = [f"streamrec:{name}" for name in streamrec.__all__]
PUBLIC += [f"streamrec.forest:{name}" for name in streamrec.forest.__all__]
PUBLIC += [f"streamrec.{home}:{name}" for home, names in NAMED_IN_THE_DOCS.items() for name in names.split()]
PUBLIC += [f"streamrec:Recommender.{name}" for name in (*REQUESTS, "learn", "use_shelves", "warm_up")]


def modules_with_examples(package="streamrec", folder=Path(streamrec.__file__).parent):
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            yield from modules_with_examples(f"{package}.{path.name}", path)
        elif path.suffix == ".py" and ">>> " in path.read_text():
            yield f"{package}.{path.stem}".removesuffix(".__init__")


def undocumented(function):
    documented = documented_parameters(inspect.getdoc(function) or "")
    return [name for name in inspect.signature(function).parameters if name not in {"self", *documented}]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_its_parameters_and_has_an_example(name):
    public = pkgutil.resolve_name(name)
    assert "Examples\n--------\n>>> " in inspect.cleandoc(public.__doc__)
    if public is not streamrec.StreamrecError and not name.endswith(":Service"):  # users make neither
        assert undocumented(public) == []
    for title, method in inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else ():
        ours = (getattr(method, "__module__", None) or "").startswith("streamrec")
        if ours and not title.startswith("_") and title not in INTERNAL_METHODS:
            assert inspect.getdoc(method), title
            assert undocumented(method) == [], title


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_a_modules_examples_give_what_they_show(module, tmp_path, client):
    runner = doctest.DocTestRunner(verbose=False)
    for number, example in enumerate(doctest.DocTestFinder().find(import_module(module))):
        (folder := tmp_path / str(number)).mkdir()
        with chdir(folder), client.as_current():
            runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, True)
