"""Makes small profiler traces whose right replay is known."""

import json

BASE_US = 1_700_000_000_000_000
STEP_US, COMPUTE_US, SKEW_US, TRANSFER_US = 2000, 300, 200, 100
ELEMENTS = 262_144


def event(category, name, start_us, length_us, thread=1, **args):
    return {
        "ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread,
        "ts": BASE_US + start_us, "dur": length_us, "args": args,
    }  # fmt: skip


def rank_events(rank, ranks, layout="new", steps=2, elements=ELEMENTS, sync_records=False):
    """Each step computes, all-reduces, computes again and copies a result to the host.

    Rank r launches r x SKEW_US late, so the others' collective kernels mostly wait for the last.
    """
    events = []
    for step in range(steps):
        start, number = step * STEP_US, 10 * step
        late = start + 10 + rank * SKEW_US
        joined = late + 5 + COMPUTE_US
        reduced = start + 15 + (ranks - 1) * SKEW_US + COMPUTE_US + TRANSFER_US
        sizes = {
            "Collective name": "allreduce", "In msg nelems": elements, "Out msg nelems": elements,
            "dtype": "Float", "Group size": ranks, "Process Group Name": "0",
            "Process Group Ranks": str(list(range(ranks))),
        }  # fmt: skip
        shapes = {"Input Dims": [[2, elements // 2]], "Input type": ["float"]}
        calls = [
            ("cudaLaunchKernel", late, 5), ("cudaEventRecord", late + 10, 1),
            ("cudaStreamWaitEvent", late + 12, 1), ("cudaLaunchKernel", late + 20, 5),
            ("cudaEventRecord", late + 26, 1), ("cudaStreamWaitEvent", late + 40, 1),
            ("cudaLaunchKernel", late + 50, 5), ("cudaMemcpy", late + 60, reduced + 60 - late - 60),
        ]  # fmt: skip
        events += [
            event("cuda_runtime", *call, correlation=number + index)
            for index, call in enumerate(calls)
        ]
        events += [
            event("user_annotation", f"ProfilerStep#{step + 1}", start, STEP_US),
            event("user_annotation", "nccl:all_reduce", late + 15, 15, **shapes),
            event("kernel", "gemm", late + 5, COMPUTE_US, correlation=number, stream=7),
            event("kernel", "ncclDevKernel_Generic", joined, reduced - joined,
                  correlation=number + 3, stream=20, **({} if layout == "old" else sizes)),
            event("kernel", "update", reduced, 50, correlation=number + 6, stream=7),
            event("gpu_memcpy", "Memcpy DtoH", reduced + 50, 5, correlation=number + 7, stream=7),
        ]  # fmt: skip
        for index, waiter, awaited in [(2, 20, 7), (5, 7, 20)] if sync_records else []:
            events.append(event(
                "cuda_sync", "Stream Wait Event", calls[index][1], 1, correlation=number + index,
                stream=waiter, wait_on_stream=awaited,
                wait_on_cuda_event_record_corr_id=number + index - 1,
            ))  # fmt: skip
    return events[::-1]  # real files are not sorted either


def write_rank(folder, rank, ranks, events):
    header = {"distributedInfo": {"rank": rank, "world_size": ranks}}
    (folder / f"rank{rank}.json").write_text(json.dumps(header | {"traceEvents": events}))


def write_trace(folder, ranks=2, layout="new", **more):
    folder.mkdir(exist_ok=True)
    by_rank = [rank_events(rank, ranks, layout, **more) for rank in range(ranks)]
    if layout == "merged":
        for rank, events in enumerate(by_rank):
            for item in events:
                item["args"]["rank"] = rank
        events = [item for events in by_rank for item in events]
        (folder / "merged.json").write_text(json.dumps({"traceEvents": events}))
    else:
        for rank, events in enumerate(by_rank):
            write_rank(folder, rank, ranks, events)
    return folder
