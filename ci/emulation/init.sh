#!/busybox sh
# The first process of machine.py's virtual machine. If it fails, the kernel stops the machine.
set -e
/busybox mkdir -p /bin /dev /proc /sys /tmp /root /scratch
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
mkdir /dev/shm /dev/pts
mount -t tmpfs none /dev/shm
mount -t devpts none /dev/pts
ln -s /proc/self/fd /dev/fd
ip link set lo up
for module in /*.ko; do insmod "$module"; done

. /job
mkdir -p "$prefix" "$shared"
options=trans=virtio,msize=512000,cache=loose
mount -t 9p -o "$options,ro" prefix "$prefix"
mount -t 9p -o "$options" shared "$shared"
mount -t ext4 -o noinit_itable /dev/vda /scratch
ln -s "$prefix/sysroot/lib64" /lib
ln -s "$prefix/sysroot/lib64" /lib64
# The environment links to a script that starts qemu-user. Here, Python runs by itself.
[ ! -e "$script" ] || mount --bind "$prefix/bin/python" "$script"

cd "$folder"
code=0
"$@" </dev/null >"$(echo /dev/vport*p1)" 2>"$(echo /dev/vport*p2)" || code=$?
echo "$code" >"$status"
sync
poweroff -f
