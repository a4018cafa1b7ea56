import pytest

from molscatter import MolscatterError
from molscatter.steps.add import add
from molscatter.steps.compare import compare
from molscatter.steps.report import build_report
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import write_dataset


@pytest.fixture
def store(tmp_path):
    add(store := Store(tmp_path / "store"), [write_dataset(tmp_path / "data.extxyz", copies=1)])
    return store


def test_candidates_share_their_folds_and_reach_the_report(store, cli, tmp_path):
    current = train(store, model="ridge", folds=0).run
    rows = compare(store, ["readout:sparse", "coulomb"], folds="fold")
    assert [row.name for row in rows] == ["readout:sparse", "coulomb:laplacian"]
    alone = train(store, model="sparse", folds="fold", smiles=False, promote=False)
    assert rows[0].mae == alone.record.scores.mae
    assert rows[0].terms_curve and rows[1].learning_curve and rows[1].terms is None
    assert list(store.current_runs().values()) == [current]
    report = build_report(store)
    assert (
        report.figures["comparison"] == list(map(vars, rows)) and "coulomb:laplacian" in report.html
    )

    shown = cli("compare", "readout:sparse", "coulomb", "--folds", "fold", "--out", "curves.png")
    assert f"{rows[1].mae:.3g}" in shown.stdout and "by terms" in shown.stdout
    assert (tmp_path / "curves.png").exists() and len(store.runs()) == 3


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (["readout", "coulomb:kernel"], "works atom by atom"),
        (["readout", "fourrier"], "did you mean 'fourier'"),
        (["planar"], r"molecule '.*' \(.*\): it is not planar"),
    ],
)
def test_a_bad_candidate_is_refused_before_any_training(store, candidates, message):
    with pytest.raises(MolscatterError, match=message):
        compare(store, candidates)
    assert not store.runs()
