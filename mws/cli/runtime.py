"""JAX's process-wide settings, which only the command line may touch."""

import contextlib
import os
import re
import sys
import traceback
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from mws.errors import InputError
from mws.settings import Settings

if TYPE_CHECKING:
    from mws.data.dataset import Dataset

_HEARTBEAT_SECONDS = 20  # a process that is silent for this long ends the job
_WRITING_SECONDS = 24 * 3600  # how long the others wait for process 0 to write the run


def define_cluster(values: flags.FlagValues) -> None:
    flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to share the job.", flag_values=values)
    flags.DEFINE_integer(
        "processes", None, "How many processes share it. Slurm sets this.", 1, flag_values=values
    )
    flags.DEFINE_integer(
        "process-id", None, "Which of them this is, from 0. Slurm sets this.", 0, flag_values=values
    )


@contextlib.contextmanager
def using_jax(examples: int) -> Iterator[None]:
    """Sets JAX up for a command, with its compiled programs kept between runs."""
    import jax
    import platformdirs

    from mws.compute.cache import ProgramCache
    from mws.compute.precision import suits_accelerator
    from mws.compute.programs import caching_in

    if not (
        suits_accelerator(examples) or jax.config.values["jax_platforms"] or jax.distributed.is_initialized()
    ):
        jax.config.update("jax_platforms", "cpu")  # starting an accelerator would take longer than the job
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or platformdirs.user_cache_dir("mws")
    with caching_in(ProgramCache(Path(folder))):
        yield


@contextlib.contextmanager
def cluster(values: flags.FlagValues) -> Iterator[bool]:
    """Joins the other processes, if any. Yields whether this one writes the results."""
    address, count, index = (
        values[name].value if name in values else None for name in ("coordinator", "processes", "process-id")
    )
    if not address:
        if count not in (None, 1) or index:
            raise InputError("Several processes need --coordinator HOST:PORT, the address of process 0.")
        yield True
        return
    writes = _join(address, count, index) == 0
    try:
        yield writes
    except BaseException as error:
        # An orderly exit would wait for the others, which are waiting for this process's share.
        expected = isinstance(error, InputError)
        print(f"mws: {error}" if expected else traceback.format_exc(), file=sys.stderr, flush=True)
        os._exit(2 if expected else 1)


def require_same_job(data: "Dataset", settings: Settings) -> None:
    """Processes that read different files would add up their shares of them without noticing."""
    import jax

    from mws.compute.devices import gather, with_all_processes
    from mws.compute.precision import working_dtype
    from mws.data.matrix import column_blocks

    if jax.process_count() == 1:
        return
    labels = [each.tolist() for each in (data.y, data.groups, *data.confounds.values()) if each is not None]
    checksum = zlib.crc32(repr((settings, working_dtype(), data.x.shape, labels)).encode())
    for _, block in column_blocks(data.x):
        checksum = zlib.crc32(block.tobytes(), checksum)
    with with_all_processes():
        checksums = gather(checksum)
    if len(set(checksums)) > 1:
        raise InputError("The processes differ in their data or flags. Give all the same files and command.")


def _join(address: str, count: int | None, index: int | None) -> int:
    import jax

    port = re.fullmatch(r".+:([0-9]{1,5})", address)
    if not port or not 0 < int(port[1]) < 1 << 16:
        raise InputError(f"--coordinator is {address!r}. Give HOST:PORT, with a free port of process 0.")
    from_slurm = count is None or index is None
    if from_slurm and "SLURM_STEP_NODELIST" not in os.environ:
        raise InputError("Outside Slurm's srun, --coordinator needs both --processes and --process-id.")
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            address,
            count,
            index,
            cluster_detection_method="slurm" if from_slurm else "deactivate",
            coordinator_bind_address=address,  # or it would listen on every interface
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_WRITING_SECONDS,
        )
    except ValueError as error:
        raise InputError(
            f"Cannot join the job ({error}). Check --coordinator, --processes and --process-id."
        ) from error
    from mws.compute.devices import gather, with_all_processes

    # Gloo gives up on a process that reaches the first exchange 30 s late, as one that reads slowly would.
    with with_all_processes():
        gather(None)
    return jax.process_index()
