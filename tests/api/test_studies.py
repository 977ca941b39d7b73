import asyncio

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fedpca
from support.oracles import sin_theta, spiked, svd_pca

PARTS = [part + 100 for part in spiked(np.random.default_rng(0), [40, 50, 60], 4)]
FRAMES = [pd.DataFrame(part, columns=list("abcd")) for part in PARTS]
TRUTH = svd_pca(np.vstack(PARTS), 2)[0]


def test_every_public_name_is_there_and_documented():
    assert all(getattr(fedpca, name).__doc__ for name in fedpca.__all__)


def test_simulate_and_sites_take_mixed_objects_inside_an_event_loop(cluster):
    parts = [FRAMES[0], sparse.csr_array(PARTS[1]), pl.from_numpy(PARTS[2], list("abcd"))]

    async def notebook():
        site = cluster.sites["a"]
        site.create("study", cluster.sites, k=2, method="exact")
        others = [
            asyncio.get_running_loop().run_in_executor(
                None,
                lambda name=name, part=part: cluster.sites[name].join("study", part, consent=True),
            )
            for name, part in zip("bc", parts[1:], strict=True)
        ]
        joined = site.join("study", parts[0], consent=True)
        await asyncio.gather(*others)
        return joined, fedpca.simulate(parts, k=2, method="exact")

    for result in asyncio.run(notebook()):
        assert sin_theta(result.components, TRUTH) < 1e-9


def test_a_model_matches_new_rows_by_name():
    result = fedpca.simulate(FRAMES, k=2, method="exact")
    new = FRAMES[1][list("dcba")].rename(columns=str.upper).assign(other=1.0, sex="f")
    np.testing.assert_allclose(result.model.transform(new), result.scores[1], atol=1e-10)
    with pytest.raises(fedpca.InputError, match="lacks the columns 'a'"):
        result.model.transform(new.drop(columns="A"))


def test_simulate_excludes_a_column_that_only_one_site_has_but_not_a_typo():
    frames = [FRAMES[0].assign(extra=1.0), *FRAMES[1:]]
    assert fedpca.simulate(frames, k=2, exclude=["extra"]).model.features == list("abcd")
    with pytest.raises(fedpca.InputError, match="no column 'xtra'"):
        fedpca.simulate(frames, k=2, exclude=["xtra"])


def test_an_empty_column_does_not_pull_a_within_site_models_centre_to_zero():
    frames = [FRAMES[0].assign(d=np.nan), *FRAMES[1:]]
    model = fedpca.simulate(frames, k=2, center="site", min_sites=2).model
    np.testing.assert_allclose(model.center, pd.concat(frames).mean())
    np.testing.assert_allclose(model.weight, 1)
