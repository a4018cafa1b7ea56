"""What a run tells the terminal and Prefect's UI."""

from collections.abc import Sequence

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from molscatter.chem.dft import Method
from molscatter.output.progress import printable
from molscatter.steps.label import Labelling
from molscatter.storage.records import Run
from molscatter.storage.store import Store

FAILURES_SHOWN = 200


def tell(result: str) -> None:
    print(printable(result), flush=True)
    get_run_logger().info("%s", result)


def tell_labelling(method: Method, done: Labelling) -> None:
    counts = {"failed": len(done.failures), "left for the next run": done.postponed}
    notes = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    tell(f"labelled {done.labelled} molecules with {method}{notes}")


def publish(store: Store, runs: Sequence[Run], summaries: Sequence[str]) -> None:
    errors = [
        {"target": run.target, **{key: run.record[key] for key in ("model", "preset", "n")}}
        | (run.record.get("scores") or {})
        for run in runs
    ]
    create_table_artifact(errors, "errors", "Held-out errors")
    for summary in summaries:
        create_markdown_artifact(summary, "report", "The report's summary")
    if failures := store.failures(logs=False)[-FAILURES_SHOWN:]:
        names = store.column("name", [failure.id for failure in failures]).tolist()
        rows = [
            {"molecule": name, "method": failure.method, "cause": failure.cause}
            for name, failure in zip(names, failures, strict=True)
        ]
        create_table_artifact(rows, "failures", "Molecules that got no label")
