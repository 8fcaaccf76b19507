"""Small agent sessions, and the records of runs that replay them."""

import json
import random

from servers import records, value


def write_sessions(path, sessions=12, turns=14):
    """Each grows by a few blocks a turn, and now and then rewrites the end of its context."""
    draw = random.Random(1)
    with path.open("w") as out:
        for session in range(sessions):
            ids, fresh, t, requests = [], 0, draw.uniform(0, 60), []
            for _ in range(turns):
                if draw.random() < 0.1:
                    del ids[len(ids) * 3 // 4 :]
                count = draw.randint(2, 8) if ids else draw.randint(20, 60)
                ids += range(fresh, fresh + count)
                fresh += count
                requests.append(
                    {"type": "n", "t": t, "model": "m", "api_time": 2, "hash_ids": list(ids)}
                    | {"in": 64 * len(ids) + draw.randrange(64), "out": draw.randint(20, 100)}
                )
                t += 2 + draw.uniform(1, 12)
            trace = {"id": f"s{session}", "models": ["m"], "block_size": 64, "system_tokens": 256}
            print(json.dumps(trace | {"hash_id_scope": "local", "requests": requests}), file=out)


def successes(folder):
    return [row for row in records(folder, "profiling") if not row.get("error")]


def usage_hit_rate(rows):
    cached = sum(value(row, "usage_prompt_cache_read_tokens") for row in rows)
    return cached / sum(value(row, "usage_prompt_tokens") for row in rows)
