def test_a_watcher_commits_changed_shelves_and_reports_wrong_ones(shop, watchers, capsys):
    shop.fit(0)
    watcher = watchers(shop, shop.config)
    shop.values["shelves"] = {"home": {"n": 3}}
    config = shop.config
    watcher.until(lambda: shop.store.latest_version() == 2)
    assert len(shop.load().page(None, ["home"])["home"]) == 3
    config.write_text(config.read_text().replace("n = 3", "n = 0"))
    watcher.until(lambda: watcher.metric("problems"))
    assert "shelves.home" in capsys.readouterr().err
    assert shop.store.latest_version() == 2
