# start.sh STATE CPU_SHIM GPUS SCRIPT
# Process 1 of the rig's namespaces. When it ends, the kernel ends the daemons and drops the mounts.
set -eu
[ $$ = 1 ] || { echo "start.sh runs only in a private pid namespace" >&2; exit 2; }
state=$1 shim=$2 gpus=$3 script=$4

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves with AI_ADDRCONFIG, which ignores 127.0.0.1
mount -n -t tmpfs -o mode=755 rig /run
mount -n -t tmpfs rig /dev/shm
mount -n --bind tree/sys/devices/system/cpu /sys/devices/system/cpu
mount -n --bind cpuinfo /proc/cpuinfo
mkdir -p /run/munge "$state"/{affinity,slurmctld,slurmd}
# Slurm sets no mask for a plain file. Major 60 is for local use, so no driver answers.
for ((gpu = 0; gpu < gpus; gpu++)); do mknod "$state/gpu$gpu" c 60 $gpu; done

await() {
  until "$@" &>/dev/null; do
    ((SECONDS < 120)) || { tail ./*.log >&2; echo "Slurm did not start" >&2; exit 2; }
    sleep .1
  done
}
is_idle() { [ "$(sinfo -ho %t)" = idle ]; }

(umask 77 && head -c 128 /dev/urandom >"$state/munge.key")
munged --foreground --force --key-file="$state/munge.key" --seed-file="$state/seed" &>munged.log &
await test -S /run/munge/munge.socket.2
slurmctld -D -c &>slurmctld.log &
await grep -q 'Running as primary' slurmctld.log
LD_PRELOAD=$shim HWLOC_SYNTHETIC=$RIG_TOPOLOGY HWLOC_THISSYSTEM=1 slurmd -D &>slurmd.log &
await is_idle

bash -ec "$script"
exit # this shell stays to the end, to reap what Slurm orphans
