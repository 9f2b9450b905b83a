#!/usr/bin/env bash
# Installs, upgrades or removes the Elastiq service. docs/install.md lists what it puts where.
set -euo pipefail
umask 022

usage() {
  cat <<'TEXT'
Usage: sudo deploy/install.sh [OPTIONS]

Installs Elastiq as a service on 64-bit Raspberry Pi OS. Run it again to upgrade; settings not named are kept.

  --robot ROBOT       a robot file or a preset's name, for a first install (default: braccio)
  --replace-robot     let --robot replace the installed robot file, which is backed up
  --serial LINK       uart (GPIO 14 and 15), gadget (USB), a device such as /dev/ttyUSB0, or none (the default)
  --simulate          drive emulated boards; --no-simulate goes back to real ones
  --pad               let a gamepad drive the robot from boot; --no-pad ends that
  --yes               edit the boot files without asking
  --uninstall         remove everything but the robot file, its programs and its stored state
TEXT
}

SOURCE=$(dirname "$(dirname "$(realpath "$0")")")
PREFIX=/opt/elastiq
ROBOT_FILE=/etc/elastiq/robot.toml
SETTINGS=/etc/default/elastiq
CACHE=/var/cache/elastiq
STATE=/var/lib/elastiq
MODULES=/etc/modules-load.d/elastiq.conf
BOOT=/boot/firmware
UNITS=(elastiq-pad.service elastiq.service elastiq-release.service)
# shellcheck source=deploy/boot.sh
. "$SOURCE/deploy/boot.sh"

robot='' replace_robot='' link='' simulate='' pad='' yes='' uninstall=''
model='' environment='' robot_file='' calibration='' reboot_needed='' upgraded='' # set by one step for the next

say() { echo "==> $*"; }
fail() { echo "install.sh: $*" >&2; exit 1; }

read_options() {
  while (($#)); do
    case $1 in
      --robot=* | --serial=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
      --robot) robot=${2:-}; [[ $robot ]] || fail "--robot needs a robot file or a preset's name."; shift ;;
      --serial) link=${2:-missing}; (($# < 2)) || shift ;;
      --replace-robot) replace_robot=1 ;;
      --simulate) simulate=yes ;;
      --no-simulate) simulate=no ;;
      --pad) pad=enable ;;
      --no-pad) pad=disable ;;
      --yes | -y) yes=1 ;;
      --uninstall) uninstall=1 ;;
      --help | -h) usage; exit ;;
      *) fail "unknown option $1. --help lists them." ;;
    esac
    shift
  done
  [[ $link =~ ^(|uart|gadget|none|/dev/[[:alnum:]/._:-]+)$ ]] ||
    fail "--serial takes uart, gadget, none, or a device such as /dev/ttyUSB0."
  [[ $robot || ! $replace_robot ]] || fail "--replace-robot needs --robot."
}

check_machine() {
  # Not uname: the 32-bit Raspberry Pi OS runs a 64-bit kernel.
  [[ $(getconf LONG_BIT) == 64 ]] ||
    fail "this system is 32-bit, and Numba, which compiles the solver, is made only for 64-bit ones." \
      "Write Raspberry Pi OS (64-bit) to the card; it needs a Zero 2 W, or a Pi 3, 4 or 5."
  ((EUID == 0)) || fail "it needs root. Run it with sudo."
  [[ -d /run/systemd/system ]] || fail "systemd is not running here. For the program alone: pip install '$SOURCE'"
  [[ ! -r /proc/device-tree/model ]] || model=$(tr -d '\0' </proc/device-tree/model)
  [[ $link != gadget ]] || has_gadget_port "$model" || fail "a $model cannot be a USB device. Use --serial uart."
  exec 9>/run/elastiq-install.lock
  flock --nonblock 9 || fail "it is already running. Wait for that run to end."
}

setting() { # NAME
  [[ ! -f $SETTINGS ]] || sed -n -E "s/^$1=[\"']?([^\"']*).*/\1/p" "$SETTINGS" | tail -n 1
}

write_file() { # PATH, from standard input; a power cut leaves the old file or the new one
  cat >"$1.new"
  sync "$1.new"
  mv "$1.new" "$1"
}

put_setting() { # NAME VALUE
  name=$1 value=$2 awk '
    BEGIN { line = ENVIRON["name"] "=" ENVIRON["value"] }
    index($0, ENVIRON["name"] "=") == 1 { $0 = line; found = 1 }
    { print }
    END { if (!found) print line }
  ' "$SETTINGS" | write_file "$SETTINGS"
}

# Each version gets a folder of its own, so that the running one is untouched until the new one has proved itself.
build_environment() {
  python3 -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' ||
    fail "it needs Python 3.11 to 3.14, as in Raspberry Pi OS Bookworm and Trixie."
  local version
  version=$(
    cd "$SOURCE"
    { python3 --version; find pyproject.toml deploy/constraints.txt firmware_py calibration \
      -type f ! -name '*.pyc' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum; } | sha256sum | cut -c 1-12
  )
  environment=$PREFIX/versions/$version
  [[ ! -e $environment/.complete ]] || return 0

  say "Installing the Python packages"
  python3 -c 'import ensurepip' 2>/dev/null || { apt-get update && apt-get install --yes python3-venv; }
  python3 -m venv --clear "$environment"
  # /tmp may be in memory, of which a Zero 2 W has little.
  TMPDIR=/var/tmp "$environment/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check --prefer-binary \
    --constraint "$SOURCE/deploy/constraints.txt" "$SOURCE" ||
    fail "the packages could not be installed, and the service was left as it was. Check the network and the disk."
  sync --file-system "$environment"
  touch "$environment/.complete"
}

add_user() {
  getent group elastiq >/dev/null || groupadd --system elastiq
  id elastiq &>/dev/null ||
    useradd --system --gid elastiq --home-dir /nonexistent --shell /usr/sbin/nologin elastiq
  local user group
  for user in elastiq "${SUDO_USER:-root}"; do
    for group in elastiq i2c dialout gpio; do
      if [[ $user != root && " $(id -Gn "$user") " != *" $group "* ]] && getent group $group >/dev/null; then
        usermod --append --groups $group "$user"
        [[ $user == elastiq ]] || say "Added $user to the group $group, from the next login"
      fi
    done
  done
  install -d -o elastiq -g elastiq -m 750 $CACHE
}

identity_of() { # ROBOT_FILE. Its name and its limbs', which stay the same through a new calibration.
  "$environment/bin/python" - "$1" 2>/dev/null <<'PYTHON'
import sys
from elastiq.robot.load import load_robot
robot = load_robot(sys.argv[1])
print(robot.name, *(limb.name for limb in robot.limbs))
PYTHON
}

set_state_aside() { # One robot's work offsets would send another to the wrong place.
  local file backup
  for file in "$STATE"/*.json; do
    [[ -e $file ]] || continue
    stop_service
    backup=$file.$(date +%Y%m%d-%H%M%S).bak
    mv "$file" "$backup"
    say "This is another robot, so it starts with no work offsets or frames. The last one's are kept as $backup"
  done
}

install_robot() {
  robot_file=$(setting ELASTIQ_ROBOT)
  robot_file=${robot_file:-$ROBOT_FILE}
  install -d -g elastiq -m 2775 "$(dirname $ROBOT_FILE)"{,/programs} # the group may calibrate without sudo
  if [[ ! -e $robot_file || $replace_robot ]]; then
    local before=none
    [[ ! -e $robot_file ]] || before=$(identity_of "$robot_file") || true # a broken file is being mended
    say "Copying ${robot:-the preset braccio} to $robot_file"
    "$environment/bin/python" "$SOURCE/deploy/copy_robot.py" "${robot:-braccio}" "$robot_file"
    [[ ! $before || $before == "$(identity_of "$robot_file")" ]] || set_state_aside
  elif [[ $robot ]]; then
    say "Keeping $robot_file and its calibration. To replace it with $robot, add --replace-robot"
  fi
  chgrp --recursive --no-dereference elastiq "$(dirname $ROBOT_FILE)"
}

is_new_version() { [[ $(readlink $PREFIX/venv || true) != "$environment" ]]; }

compile_kernels() {
  command -v ld >/dev/null || { apt-get update && apt-get install --yes binutils; } ||
    say "There is no linker, so the service will take more memory. To mend it: sudo apt-get install binutils"
  say "Compiling for this machine. The first time takes minutes"
  local cache=$CACHE
  ! is_new_version || cache=$CACHE/next # the running version keeps its own until the switch
  # On standard input, because the service's user may not be allowed into the source folder.
  calibration=$(cd / && runuser -u elastiq -- env ELASTIQ_CACHE_DIR="$cache" \
    "$environment/bin/python" - "$robot_file" <"$SOURCE/deploy/warm_up.py") ||
    fail "this version cannot run $robot_file, for the reason above. The service was left as it was."
}

write_settings() {
  [[ -f $SETTINGS ]] || write_file $SETTINGS <<TEXT
# Settings of elastiq.service. After a change: sudo systemctl restart elastiq
ELASTIQ_ROBOT=$ROBOT_FILE
# Empty, or --simulate
ELASTIQ_SIMULATE=
# More options of \`elastiq serve\`, such as --serial /dev/serial0 --baud 230400
ELASTIQ_OPTIONS=
# Options of \`elastiq pad\`, such as --speed 80
ELASTIQ_PAD_OPTIONS=
TEXT
  local options port
  options=$(setting ELASTIQ_OPTIONS)
  if [[ $link ]]; then
    port=$(port_of "$link" "$model")
    options=$(sed -E 's/--serial[= ]+[^ ]+ *//g' <<<"$options")
    options=${port:+--serial $port }$options
    put_setting ELASTIQ_OPTIONS "${options% }"
  fi
  link=none
  [[ ! $options =~ --serial[=\ ]+([^ ]+) ]] || link=$(link_of "${BASH_REMATCH[1]}")
}

offer_edit() { # FILE COMMAND...: the command prints the file as it should be
  local file=$1 answer=n wanted
  wanted=$("${@:2}")
  [[ $wanted != "$(cat "$file")" ]] || return 0
  say "$file needs this change:"
  diff "$file" - <<<"$wanted" | grep '^[<>]' || true
  if [[ $yes ]]; then answer=y; elif [[ -t 0 ]]; then read -r -p 'Make it? [y/N] ' answer || true; fi
  if [[ $answer == [yY]* ]]; then
    [[ -e $file.before-elastiq ]] || cp "$file" "$file.before-elastiq"
    write_file "$file" <<<"$wanted"
    reboot_needed=1
  else
    say "Left $file as it is. Make the change yourself, or run this again with --yes"
  fi
}

set_up_hardware() {
  if [[ ! -f $BOOT/config.txt ]]; then
    say "There is no $BOOT/config.txt, so I2C and the serial port are left as they are"
    return
  fi
  { echo i2c-dev; [[ $link != gadget ]] || printf '%s\n' dwc2 g_serial; } | write_file $MODULES
  offer_edit $BOOT/config.txt config_with_block $BOOT/config.txt "$link" "$model"
  case $link in
    uart) offer_edit $BOOT/cmdline.txt cmdline_without_console $BOOT/cmdline.txt ;;
    gadget)
      local gettys
      gettys=$(gettys_on ttyGS0 /etc/systemd/system)
      [[ ! $gettys ]] || say "A login console is on the USB port. Remove it with: sudo systemctl disable --now $gettys"
      say "If the computer at the other end runs Linux, copy deploy/77-elastiq-gadget.rules to its /etc/udev/rules.d"
      ;;
  esac
}

switch_over() {
  # First, so that the release which follows it is the old version's, on the boards that it drove.
  stop_service
  case $simulate in
    yes) put_setting ELASTIQ_SIMULATE --simulate ;;
    no) put_setting ELASTIQ_SIMULATE '' ;;
  esac
  local unit
  for unit in "${UNITS[@]}"; do write_file "/etc/systemd/system/$unit" <"$SOURCE/systemd/$unit"; done
  if is_new_version; then
    [[ ! -e $PREFIX/venv ]] || upgraded=1
    rm -rf $CACHE/kernels $CACHE/models
    find $CACHE/next -mindepth 1 -maxdepth 1 -exec mv --target-directory $CACHE {} +
    rmdir $CACHE/next
    ln -sfn "$environment" $PREFIX/venv
    find $PREFIX/versions -mindepth 1 -maxdepth 1 ! -path "$environment" -exec rm -rf {} +
  fi
  ln -sfn $PREFIX/venv/bin/elastiq /usr/local/bin/elastiq
  systemctl daemon-reload
  systemctl --quiet enable elastiq.service
  [[ $pad != enable ]] || groupadd --system --force input
  [[ ! $pad ]] || systemctl --quiet "$pad" elastiq-pad.service
}

stop_service() {
  if systemctl --quiet is-active elastiq.service; then say "Stopping the service, which parks the robot"; fi
  local unit
  for unit in "${UNITS[@]}"; do
    [[ ! -e /etc/systemd/system/$unit ]] || systemctl stop "$unit"
    systemctl reset-failed "$unit" 2>/dev/null || true
  done
}

start_service() {
  [[ ! $upgraded ]] || say "Upgraded. Before you move the robot, read $SOURCE/CHANGELOG.md"
  local steps=()
  [[ ! $reboot_needed ]] || steps+=('sudo reboot')
  if [[ ! $(setting ELASTIQ_SIMULATE) && $calibration != calibrated ]]; then
    steps+=("elastiq doctor" "elastiq calibrate $robot_file" 'sudo systemctl restart elastiq')
  fi
  if ((${#steps[@]})); then
    say "Installed. The service is not running yet. Next:"
    printf '    %s\n' "${steps[@]}"
  elif systemctl start elastiq.service; then
    say "Elastiq is running, with the servos off until a host sends M17. Its socket is /run/elastiq/elastiq.sock"
  else
    journalctl --unit elastiq.service --lines 10 --output cat --no-pager >&2 || true
    fail "installed, but the service did not start. \`elastiq doctor\` says what to mend."
  fi
}

remove_everything() {
  stop_service
  local unit
  for unit in elastiq-pad.service elastiq.service; do
    [[ ! -e /etc/systemd/system/$unit ]] || systemctl --quiet disable $unit
  done
  # With what `systemctl edit` wrote, or a later install would have the network that this one was given.
  for unit in "${UNITS[@]}"; do rm -rf "/etc/systemd/system/$unit"{,.d}; done
  rm -f /usr/local/bin/elastiq $SETTINGS $MODULES
  rm -rf $PREFIX $CACHE /run/elastiq
  systemctl daemon-reload
  [[ ! -f $BOOT/config.txt ]] || offer_edit $BOOT/config.txt config_without_block $BOOT/config.txt
  # The user's and the group's numbers may go to others. systemd gives the state back at the next start.
  [[ ! -d /etc/elastiq ]] || chgrp --recursive --no-dereference root /etc/elastiq
  [[ ! -d $STATE ]] || chown --recursive --no-dereference root:root $STATE
  ! getent group elastiq >/dev/null || gpasswd --members '' elastiq # or userdel complains of them
  ! id elastiq &>/dev/null || userdel elastiq
  ! getent group elastiq >/dev/null || groupdel elastiq
  say "Removed. Your robot file and its calibration are still in /etc/elastiq"
  [[ ! -d $STATE ]] || say "Its work offsets and frames are still in $STATE"
  [[ ! -e $BOOT/cmdline.txt.before-elastiq ]] ||
    say "To have the serial login console back: sudo raspi-config nonint do_serial_cons 0"
}

read_options "$@"
check_machine
if [[ $uninstall ]]; then
  remove_everything
else
  build_environment
  add_user
  install_robot
  compile_kernels
  write_settings
  set_up_hardware
  switch_over
  start_service
fi
