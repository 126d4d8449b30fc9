"""JAX's process-wide settings, which only the command line may touch."""

import contextlib
import os

from absl import flags

from mws.errors import InputError

_HEARTBEAT_SECONDS = 20  # a process that is silent for this long ends the job


def define_cluster(values: flags.FlagValues) -> None:
    flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to share the job.", flag_values=values)
    flags.DEFINE_integer(
        "processes", None, "How many processes share it. Slurm sets this.", 1, flag_values=values
    )
    flags.DEFINE_integer(
        "process-id", None, "Which of them this is, from 0. Slurm sets this.", 0, flag_values=values
    )


def cache_compilations() -> None:
    """Keeps compiled programs between runs, where JAX_COMPILATION_CACHE_DIR says or in the user's cache."""
    import jax
    import platformdirs

    with contextlib.suppress(OSError):  # a read-only home costs time, not results
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or platformdirs.user_cache_dir(
            "mws", ensure_exists=True
        )
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join_cluster(values: flags.FlagValues) -> bool:
    """Joins the other processes, if any. Returns whether this one writes the results."""
    import jax

    count, index = values.processes, values["process-id"].value
    if not values.coordinator:
        if count or index:
            raise InputError("Several processes need --coordinator HOST:PORT, the address of process 0.")
        return True
    try:
        jax.distributed.initialize(
            values.coordinator,
            count,
            index,
            coordinator_bind_address=values.coordinator,  # or it would listen on every interface
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise InputError(
            f"Cannot join the job ({error}). Check --coordinator, --processes and --process-id."
        ) from error
    return jax.process_index() == 0
