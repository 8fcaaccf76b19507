#!/usr/bin/env bash
# Two MPI ranks in two network namespaces, each with its own result folder, against one rank.
# Needs root, iproute2, jq and Open MPI.
set -euo pipefail
program=$(realpath "${1:-$(dirname "$0")/../../build/reprise}")
first=reprise-$$-a second=reprise-$$-b
scratch=$(mktemp -d)
cd "$scratch"
trap 'kill "${server:-}" || true; ip netns del "$first"; ip netns del "$second"; rm -r "$scratch"' EXIT

ip netns add "$first"
ip netns add "$second"
ip -n "$first" link add wire type veth peer name wire netns "$second"
host=1
for space in "$first" "$second"; do
  ip -n "$space" address add "10.77.0.$((host++))/24" dev wire
  ip -n "$space" link set wire up
  ip -n "$space" link set lo up
done

# Stands in for ssh. The second host has a name, a disk and a monotonic clock of its own.
cat >enter <<EOF
#!/bin/sh
shift
exec ip netns exec $second unshare --uts --time --monotonic 100000 --fork \\
  sh -c "hostname second; mount -t tmpfs none $scratch/two; \$*"
EOF
chmod +x enter
mkdir two

"$program" generate -n 20 --first-prompt 2000 --system-tokens 1000 --output-tokens 20 \
  --think-time 200ms --max-context 16000 -o sessions.rpz
ip netns exec "$first" "$program" serve --host 10.77.0.1 --port 8000 >/dev/null &
server=$!
run=("$program" profile --url 10.77.0.1:8000 --wait-for-server 10 -i sessions.rpz -c 8
  --warmup-requests-per-lane 1 --system-idle-gap-cap-seconds 0.5 --benchmark-duration 5 --no-preflight)
ip netns exec "$first" "${run[@]}" -o one
answered() { ip netns exec "$first" curl -s 10.77.0.1:8000/metrics | awk '/^vllm:generation_tokens_total/ {print int($2)}'; }
before=$(answered)
ip netns exec "$first" mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "$scratch/enter" \
  --mca btl tcp,self --mca pml ob1 --host 10.77.0.1,10.77.0.2 -n 2 "${run[@]}" -o "$scratch/two"

starts() { jq -sc 'sort_by(.metadata.session_num)[:8] | map([.reprise.lane, .metadata.turn_index])' "$1/profile_export.jsonl"; }
[[ $(starts one) == "$(starts two)" ]]
[[ ! -e two/profile_export.rank1.jsonl ]]
jq -se --argjson served "$(($(answered) - before))" '
  (map(.metadata.session_num) | sort) == [range(length)] and
  (map(.reprise.completion_tokens) | add) == $served' two/profile_export.jsonl >/dev/null
echo "Same start points; $(wc -l <two/profile_export.jsonl) requests, each once, with the tokens that the server counted."
