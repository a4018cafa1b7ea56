from benchmarks.interruptions import COMMANDS, stress


def test_interrupted_commands_end_like_an_unbroken_run(tmp_path):
    # `train` computes the features that it lacks.
    commands = [command for command in COMMANDS if not command.startswith("featurize")]
    assert stress(tmp_path, count=2, molecules=16, commands=commands).total() >= 2
