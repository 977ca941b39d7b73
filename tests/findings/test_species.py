from sklearn.datasets import load_iris

from support.memory import MemoryStudy


def test_one_species_at_each_site_is_not_taken_for_other_units():
    rows, species = load_iris(return_X_y=True)
    results = MemoryStudy([rows[species == kind] for kind in range(3)], k=2).run()
    assert results[0].summary["explained_variance_ratio"][0] > 0.9
