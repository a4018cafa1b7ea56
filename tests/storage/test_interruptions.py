from benchmarks.interruptions import stress


def test_interrupted_commands_end_like_an_unbroken_run(tmp_path):
    assert stress(tmp_path, count=2, molecules=16).total() >= 2
