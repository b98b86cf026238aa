"""A whole proposal as a settings file, and as the table and sentences to check it by."""

import os
from dataclasses import dataclass

import numpy as np

from streamrec.pipelines.cli.init.choices import Choice
from streamrec.pipelines.cli.init.samples import Sample
from streamrec.pipelines.cli.init.settings_file import comment, lines_of, toml

_LONGEST_EXAMPLE = 25


@dataclass
class ProposedSection:
    """The choices for one section of the settings, and the sample that they rest on."""

    sample: Sample
    choices: list[Choice]
    unused: list[str]  # the columns of its table that nothing names


@dataclass
class Proposal:
    """The store's name, and each section by its name."""

    store: str
    sections: dict[str, ProposedSection]

    def text(self) -> str:
        """The settings file."""
        lines = [
            "# Settings for streamrec. Paths start at this file's folder.",
            f"store = {toml(self.store)}",
        ]
        for name, section in self.sections.items():
            lines += ["", f"[{name}]"]
            lines += [line for choice in section.choices for line in lines_of(choice)]
            if section.unused:
                lines += comment(f"Not used: {', '.join(section.unused)}")
        return "\n".join(lines) + "\n"

    def rows(self) -> list[tuple[str, str, str, str]]:
        """Each chosen column: its setting, its name, some of its values, and the other candidates."""
        rows = []
        for name, section in self.sections.items():
            for choice in [choice for choice in section.choices if choice.value is not None]:
                setting, others = f"{name}.{choice.key}", ", ".join(choice.others)
                for column in choice.columns:
                    values = ", ".join(map(_cut, section.sample.examples(column)))
                    rows.append((setting, column, values, others))
                    setting = others = ""
        return rows

    def sentences(self) -> list[str]:
        """What the queries do, what is left out, and what the user may have to settle."""
        choices = [choice for section in self.sections.values() for choice in section.choices]
        lines = [f"A query {choice.remark}." for choice in choices if choice.key == "query"]
        lines += _left_out(self.sections["events"], "It leaves out {} of the sample's {} rows")
        if any(choice.key == "available" for choice in choices):
            lines += _left_out(self.sections["items"], "Lists leave out {} of the {} sampled items")
        for section in self.sections.values():
            if section.unused:
                table = os.path.basename(section.sample.name.rstrip("/"))
                lines.append(f"It does not use these columns of {table}: {', '.join(section.unused)}.")
        for choice in choices:
            if choice.value is None:
                lines.append(f"{choice.key}: {choice.remark}.")
            elif choice.doubt:
                lines.append(f"{choice.key}: check it: {choice.doubt}.")
        return lines


def _left_out(section: ProposedSection, headline: str) -> list[str]:
    """How many of the sample's rows a section's choices leave out, and why."""
    rows = f"{section.sample.rows:,}"
    found = [(c.left_out, c.remark) for c in section.choices if c.left_out is not None and c.left_out.any()]
    if not found:
        return [headline.format("none", rows) + "."]
    total = np.any([left_out for left_out, _ in found], axis=0).sum()
    reasons = [f"{left_out.sum():>8,} {remark}" for left_out, remark in found]
    return [headline.format(f"{total:,}", rows) + ":", *reasons]


def _cut(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= _LONGEST_EXAMPLE else f"{text[: _LONGEST_EXAMPLE - 3]}..."
