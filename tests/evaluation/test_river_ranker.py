import pickle
import random
from datetime import datetime, timedelta

from river import checks

from streamrec import RiverRanker

TOPICS = {"politics", "sports", "music", "food", "finance", "health", "camping"}


def test_it_passes_rivers_checks():
    checks.check_estimator(RiverRanker(bits=12))


def test_a_loop_that_shows_one_item_at_a_time_finds_each_users_taste():
    model, likes, clicks = RiverRanker(bits=14), {"Ada": "sports", "Bo": "music", 7: "food"}, []
    for user in random.Random(0).choices(list(likes), k=240):
        shown = model.rank(user, TOPICS)[0]
        clicks.append(shown == likes[user])
        model.learn_one(user, shown, clicks[-1])
    assert sum(clicks[-100:]) >= 95


def test_the_occasion_changes_the_ranking():
    model, drinks = RiverRanker(bits=14), {"morning": "coffee", "evening": "wine"}
    for user, hour in enumerate(random.Random(0).choices(list(drinks), k=200)):
        model.learn_one(user, drinks[hour], 1, {"hour": hour})
    assert {hour: model.rank("new", {"coffee", "wine"}, {"hour": hour})[0] for hour in drinks} == drinks


def test_a_rating_at_the_threshold_is_not_a_choice():
    model = RiverRanker(threshold=3, bits=12)
    for _ in range(20):
        model.learn_one("Ada", 1, 3)
        model.learn_one("Ada", 2, 5)
    assert model.rank("Ada", {1, 2}) == [2, 1]


def test_a_pickled_ranker_learns_on_as_the_original_does():
    def learn(model, days):
        for day in days:
            model.learn_one(day % 3, day % 5, day % 4, t=datetime(2024, 1, 1) + timedelta(days=day))
        return [model.predict_one(1, item) for item in range(5)]

    model = RiverRanker(bits=12)
    before = learn(model, range(21))
    assert learn(pickle.loads(pickle.dumps(model)), range(21, 40)) == learn(model, range(21, 40)) != before
