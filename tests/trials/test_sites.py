"""How the sites to try are shared out among processes."""

from pathlib import Path

from sanrig.frameworks import suite
from sanrig.pytests.framework import Pytest
from sanrig.trials.allocations.sites import Site, by_process


def sites_of(framework, **counts):
    owner = suite.Suite("suite", (), (), Path(), framework=framework)
    return [Site("", owner, suite.Test(name), None, (), 1) for name, count in counts.items() for _ in range(count)]


def ids(groups):
    return ["".join(site.test.id for site in group) for group in groups]


def test_workers_get_even_shares_of_pytests_sites_in_the_tests_order():
    assert ids(by_process(sites_of(Pytest(), a=3, b=1, c=4, d=1, e=1), 2)) == ["aaabe", "ccccd"]


def test_each_native_test_has_its_own_process():
    assert ids(by_process(sites_of(None, a=1, b=2, c=1), 2)) == ["bb", "a", "c"]
