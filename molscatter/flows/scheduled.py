"""What the schedule starts, each time in a process of its own."""

import traceback
from datetime import UTC, datetime
from pathlib import Path

from prefect import flow, get_client
from prefect.runtime import deployment
from prefect.states import Cancelled

from molscatter.errors import MolscatterError
from molscatter.flows.checks import check
from molscatter.flows.pipeline import carry_out
from molscatter.flows.recipe import load_recipe
from molscatter.interrupts import receive_interrupts_in_a_thread
from molscatter.output.progress import say
from molscatter.scattering.devices import computing_on
from molscatter.steps.journal import recording
from molscatter.storage.store import Store
from molscatter.workers import exit_with_parent


@flow(name="molscatter-scheduled")
def scheduled_run(recipe: str, store: str, device: str | None = None) -> None:
    """Reads the recipe afresh, and grows the dataset."""
    exit_with_parent()
    receive_interrupts_in_a_thread()
    _skip_overdue_runs()
    try:
        with recording(Path(store), Path(recipe)), computing_on(device, n_jobs=-1):
            loaded = load_recipe(Path(recipe))
            check(loaded, Store(store))
            carry_out(loaded, Path(store), grow=True)
    except (MolscatterError, OSError) as error:
        say(f"error: {error}")
        raise
    except Exception:
        traceback.print_exc()  # Prefect tells only its server
        raise


def _skip_overdue_runs() -> None:
    """This run does the work of all those that came due during a long run or an outage."""
    with get_client(sync_client=True) as client:
        for run in client.get_scheduled_flow_runs_for_deployments(
            [deployment.id], datetime.now(UTC)
        ):
            client.set_flow_run_state(run.id, Cancelled(name="Skipped"))
