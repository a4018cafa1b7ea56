"""What a run tells the terminal, Prefect's UI and `status`."""

from collections.abc import Sequence

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from molscatter.output.progress import printable
from molscatter.steps import journal
from molscatter.steps.runs import RunRecord
from molscatter.storage.records import Run
from molscatter.storage.store import Store

FAILURES_SHOWN = 200


def tell(result: str, *, for_status: bool = True) -> None:
    if for_status:
        journal.note(result)
    print(printable(result), flush=True)
    get_run_logger().info("%s", result)


def publish(store: Store, runs: Sequence[Run], summaries: Sequence[str]) -> None:
    errors = []
    for record in map(RunRecord.of, runs):
        row = {"target": record.request.target, "model": record.model, "preset": record.preset}
        errors.append(row | {"n": record.n} | (vars(record.scores) if record.scores else {}))
    create_table_artifact(errors, "errors", "Held-out errors")
    for summary in summaries:
        create_markdown_artifact(summary, "report", "The report's summary")
    failures = store.failures(logs=False)[-FAILURES_SHOWN:]
    if failures:
        names = store.column("name", [failure.id for failure in failures]).tolist()
        rows = [
            {"molecule": name, "method": failure.method, "cause": failure.cause}
            for name, failure in zip(names, failures, strict=True)
        ]
        create_table_artifact(rows, "failures", "Molecules that got no label")
