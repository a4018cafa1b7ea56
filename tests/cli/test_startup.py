def test_help_imports_nothing_slow(imports_of):
    loaded = imports_of("from molscatter.cli import app; app(['--help'], standalone_mode=False)")
    assert "typer" in loaded and not loaded & {"numpy", "prefect", "pyscf", "torch"}
