"""The variables are those of each launcher's manual or source."""

import pytest

from ur_py import InvalidValueError
from ur_py.placement.launchers import gpus_per_task, job_rank, local_rank

SLURM = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1(x4) "
UNEVEN = "SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=9 SLURM_STEP_TASKS_PER_NODE=2(x3),1,4(x2) "
OPEN_MPI = "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
STEP = "SLURM_LOCALID=3 SLURM_STEP_TASKS_PER_NODE=8 "
BATCH = "SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_TASKS_PER_NODE=8 "
PALS = "PALS_LOCAL_RANKID=3 PALS_LOCAL_SIZE=12 "
FLUX = "FLUX_TASK_LOCAL_ID=3 FLUX_JOB_SIZE=4 FLUX_JOB_NNODES=1 "


def placed(variables, rank=None, ranks=None):
    rank, ranks, launcher, _ = local_rank(env(variables), rank, ranks)
    return rank, ranks, launcher and launcher.name


def env(text):
    return dict(word.split("=", 1) for word in text.strip().split(" ") if word)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (OPEN_MPI, (1, 2, "Open MPI")),
        ("MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3", (2, 3, "MPICH")),
        ("PALS_LOCAL_RANKID=11 PALS_LOCAL_SIZE=12", (11, 12, "PALS")),
        ("LOCAL_RANK=3\r LOCAL_WORLD_SIZE=8\n", (3, 8, "torchrun")),
        ("FLUX_TASK_LOCAL_ID=3 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2", (3, 4, "Flux")),
        ("FLUX_TASK_LOCAL_ID=2 FLUX_JOB_SIZE=5 FLUX_JOB_NNODES=2", (2, 3, "Flux")),
        ("SLURM_LOCALID=5 SLURM_TASKS_PER_NODE=8(x9408)", (5, 8, "Slurm")),
        ("SLURM_LOCALID=5 SLURM_NTASKS_PER_NODE=8", (5, 8, "Slurm")),
        *(
            (f"{UNEVEN} SLURM_NODEID={n}", (0, k, "Slurm"))
            for n, k in enumerate([2, 2, 2, 1, 4, 4])
        ),
        (SLURM + OPEN_MPI, (1, 2, "Open MPI")),
        (SLURM + "MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3", (2, 3, "MPICH")),
        (SLURM + "FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1", (1, 2, "Flux")),
        (SLURM + "LOCAL_RANK=0 LOCAL_WORLD_SIZE=4", (0, 4, "torchrun")),
        (OPEN_MPI + "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none", (1, 2, "torchrun")),
        (OPEN_MPI + "LOCAL_RANK=1", (1, 2, "Open MPI")),
        (OPEN_MPI + "LOCAL_RANK=", (1, 2, "Open MPI")),
        ("LOCAL_RANK=3 LOCAL_SIZE=4", (3, 4, "DeepSpeed")),
        (SLURM + "LOCAL_RANK=0 LOCAL_SIZE=4 CROSS_RANK=0", (0, 4, "DeepSpeed")),
        ("MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_LOCAL_SIZE=4", (1, 4, "MVAPICH")),
        ("MVP_COMM_WORLD_LOCAL_RANK=1 MVP_COMM_WORLD_LOCAL_SIZE=4", (1, 4, "MVAPICH")),
        (OPEN_MPI + "JSM_NAMESPACE_LOCAL_RANK=1 JSM_NAMESPACE_LOCAL_SIZE=2", (1, 2, "jsrun")),
        ("PALS_LOCAL_RANKID=3 PMI_LOCAL_SIZE=8", (3, 8, "PALS")),
        # Slurm's Cray plugin.
        (STEP + "PALS_LOCAL_RANKID=3 PMI_LOCAL_SIZE=8", (3, 8, "Slurm")),
        (SLURM + "PALS_LOCAL_RANKID=0 PMI_LOCAL_SIZE=1 " + FLUX, (3, 4, "Flux")),
        # Copies, with or without the count.
        (PALS + "MPI_LOCALRANKID=3", (3, 12, "PALS")),
        (PALS + "MPI_LOCALRANKID=3 OMPI_COMM_WORLD_LOCAL_RANK=3 LOCAL_RANK=3", (3, 12, "PALS")),
        (STEP + "OMPI_COMM_WORLD_LOCAL_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=8", (3, 8, "Slurm")),
        (OPEN_MPI + "SLURM_LOCALID=1", (1, 2, "Open MPI")),
        # "0 of 1" gives way, but not to a batch script, whose count is of tasks yet to start.
        (FLUX + "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1", (3, 4, "Flux")),
        (STEP + "LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=none", (3, 8, "Slurm")),
        (BATCH + "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1", (0, 1, "MPICH")),
        (BATCH + "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=8", (0, 8, "MPICH")),
        (OPEN_MPI + "SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=junk", (1, 2, "Open MPI")),
    ],
)
def test_the_innermost_launcher_gives_rank_and_count(variables, expected):
    assert placed(variables) == expected


def test_each_option_beats_the_launcher():
    assert placed(OPEN_MPI, ranks=6) == (1, 6, "Open MPI")
    assert local_rank(env(OPEN_MPI), 0, None)[:2] == (0, 2)
    assert placed("LOCAL_RANK=junk", 2, 3) == (2, 3, None)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("PMI_RANK=0", "no local rank"),
        ("LOCAL_RANK=1", "give --ranks"),
        (SLURM + "LOCAL_RANK=1", "give --ranks"),
        ("LOCAL_RANK=2 LOCAL_WORLD_SIZE=2", r"2 \(torchrun's LOCAL_RANK\) is beyond"),
        ("LOCAL_RANK=-1 LOCAL_WORLD_SIZE=2", "LOCAL_RANK is '-1'"),
        ("LOCAL_RANK=0 LOCAL_WORLD_SIZE=" + "9" * 5000, "LOCAL_WORLD_SIZE is '999"),
        ("SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=2(x", r"like 2\(x3\),1"),
        (UNEVEN, "SLURM_NODEID"),
        (UNEVEN + "SLURM_NODEID=6", "SLURM_NODEID"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_variables(variables, message):
    with pytest.raises(InvalidValueError, match=message):
        local_rank(env(variables), None, None)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_GPUS_PER_NODE=8 SLURM_TRES_PER_TASK=cpu=7", None),
        ("SLURM_GPUS_PER_TASK=volta:2", ("SLURM_GPUS_PER_TASK", True)),
        ("SLURM_TRES_PER_TASK=cpu=7,gres/gpu=2", ("SLURM_TRES_PER_TASK", True)),
        ("SLURM_TRES_BIND=gres/gpu:verbose,per_task:1", ("SLURM_TRES_BIND", True)),
        ("SLURM_GPUS_PER_TASK=1 SLURM_GPU_BIND=closest", ("SLURM_GPU_BIND", False)),
        ("SLURM_GPUS_PER_TASK=1 SLURM_GPU_BIND=none", None),
        ("SLURMD_TRES_BIND=gpu:per_task:2", ("SLURMD_TRES_BIND", True)),
        ("SLURMD_TRES_BIND=gpu:mask_gpu:0x3,0xc", ("SLURMD_TRES_BIND", False)),
        ("SLURMD_TRES_BIND=gres/gpu:none SLURM_TRES_BIND=gres/gpu:per_task:2", None),
        ("SLURM_GPUS_PER_TASK=1 SLURM_TRES_BIND=gres/gpu:none+gres/nic:closest", None),
    ],
)
def test_gpus_that_slurm_declares_for_its_own_task(variables, expected):
    assert gpus_per_task("Slurm", env(variables)) == expected
    assert gpus_per_task("torchrun", env(variables)) is None


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", None),
        (BATCH, None),
        (
            STEP + "SLURM_PROCID=11 SLURM_STEP_NUM_TASKS=16 SLURM_JOB_ID=7 SLURM_STEP_ID=0",
            (11, 16, "7.0", "Slurm"),
        ),
        (SLURM + "LOCAL_RANK=1 LOCAL_SIZE=2 RANK=5 WORLD_SIZE=8", (5, 8, "", "DeepSpeed")),
        (PALS + "PALS_RANKID=15 PALS_APID=ab", (15, None, "ab", "PALS")),
    ],
)
def test_the_rank_in_the_whole_job(variables, expected):
    assert job_rank(env(variables)) == expected


def test_a_local_rank_does_not_pass_for_the_rank_in_the_job():
    with pytest.raises(InvalidValueError, match="without OMPI_COMM_WORLD_RANK"):
        job_rank(env(OPEN_MPI))
