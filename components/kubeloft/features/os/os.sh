# Bring the operating system to a tree of `os` settings, which features/os/files.py lays out.
# $OS keeps what each file and sysctl was before, so any tree can follow any other, or a killed run.
# These run under `if` too, where bash ignores errexit, so they check each command themselves.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}"
OS=$STATE/os

has_os() { [[ -d $STAGED/os || -d $OS ]]; }

apply_os() {
  has_os || return 0
  set_os_files "$STAGED/os"
  install_os_packages
  set_os_kernel "$STAGED/os"
  run_os_commands
}

# revert_os TREE: packages stay, and no command is undone.
revert_os() {
  has_os || return 0
  set_os_files "$1"
  set_os_kernel "$1"
}

commit_os() {
  if [[ -d $STAGED/os ]]; then commit os; else rm -rf "$STATE/active/os" "$OS"; fi
}

below() { [[ ! -d $1 ]] || find "$1" ! -type d -printf '/%P\n'; }

# record KIND PATH: print a place in $OS, once its folder exists.
record() { mkdir -p "$OS/$1${2%/*}" && echo "$OS/$1$2"; }

set_os_files() {
  local path reload=
  install -d -m 0700 "$OS" || fail "cannot write $OS"
  while IFS= read -r path; do
    [[ -f $1/files$path ]] || restore_os_file "$path" || fail "cannot restore $path"
  done < <(below "$OS/replaced" && below "$OS/added")
  find "$OS" -mindepth 1 -type d -empty -delete
  [[ ! -e $OS/folders ]] || sort -ru "$OS/folders" | while IFS= read -r path; do
    rmdir "$path" 2>/dev/null || true
  done
  while IFS= read -r path; do
    place_os_file "$1/files$path" "$path" || fail "cannot write $path, of os.files"
  done < <(below "$1/files")
  [[ ! $reload ]] || systemctl daemon-reload || fail "systemd cannot reload its units"
}

# place_os_file WANTED PATH
place_os_file() {
  local folder=$2 kept new
  [[ ! -d $2 ]] || fail "$2, of os.files, is a folder"
  if [[ ! -e $OS/added$2 && ! -e $OS/replaced$2 && ! -L $OS/replaced$2 ]]; then
    if [[ -e $2 || -L $2 ]]; then
      kept=$(record replaced "$2") && cp -aT "$2" "$OS/copy" && mv -T "$OS/copy" "$kept" || return
    else
      kept=$(record added "$2") && touch "$kept" || return
    fi
  fi
  [[ ! -L $2 && $(stat -c '%a %u' "$1") == "$(stat -c '%a %u' "$2" 2>&1)" ]] && cmp -s "$1" "$2" && return
  while folder=${folder%/*} && [[ $folder && ! -e $folder ]]; do echo "$folder" >>"$OS/folders"; done
  [[ $2 != */systemd/* ]] || reload=yes
  new=$(draft "$2")
  mkdir -p "${2%/*}/" && install -m "$(stat -c %a "$1")" "$1" "$new" && sync "$new" && mv -fT "$new" "$2" && return
  rm -f "$new"
  return 1
}

restore_os_file() {
  [[ $1 != */systemd/* ]] || reload=yes
  if [[ -e $OS/added$1 ]]; then
    [[ ! $1 =~ ^/etc/systemd/system/[^/]+$ ]] || systemctl disable --now -- "${1##*/}" || true
    { [[ -d $1 ]] || rm -f "$1"; } && rm "$OS/added$1"
  else
    mkdir -p "${1%/*}/" && cp -aT --remove-destination "$OS/replaced$1" "$(draft "$1")" &&
      mv -fT "$(draft "$1")" "$1" && rm "$OS/replaced$1"
  fi
}

set_os_kernel() {
  local path name kept said
  while IFS= read -r path; do
    [[ ! -f $1/sysctls$path ]] || continue
    # The kernel's own value may be one that it does not take, or its interface may have gone.
    cat "$OS/sysctls$path" >"/proc/sys$path" || true
    rm "$OS/sysctls$path"
  done < <(below "$OS/sysctls")
  while read -r name; do
    grep -qsxF "${name#/}" "$1/modules" && continue
    # kubeloft may need it too, and the kernel keeps one that is in use.
    grep -qsw "${name#/}" /etc/kubeloft/boot.env || modprobe -r -- "${name#/}" || true
    rm "$OS/modules$name"
  done < <(below "$OS/modules")
  [[ ! -e $1/modules ]] || while read -r name; do
    [[ ! -d /sys/module/$name ]] || continue
    kept=$(record modules "/$name") && touch "$kept"
    said=$(modprobe -- "$name" 2>&1) || fail "cannot load $name, of os.modules: $said"
  done <"$1/modules"
  while IFS= read -r path; do
    name=$(tr ./ /. <<<"${path#/}")
    [[ -f /proc/sys$path ]] || fail "the kernel has no $name, of os.sysctls"
    if [[ ! -e $OS/sysctls$path ]]; then
      { kept=$(record sysctls "$path") && cat "/proc/sys$path" >"$OS/copy" && mv "$OS/copy" "$kept"; } ||
        fail "cannot read $name, of os.sysctls"
    fi
    said=$(cat "$1/sysctls$path" 2>&1 >"/proc/sys$path") ||
      fail "cannot set $name, of os.sysctls: ${said:-it is read-only}"
    cat "/proc/sys$path" >"$(record set "$path")" # As the kernel spells it, for `kubeloft status`.
  done < <(below "$1/sysctls")
}

run_os_commands() {
  local number=1 folder=$STAGED/os/commands end=$((SECONDS + 1800)) status output
  cmp -s "$folder/digest" "$OS/ran" && return
  rm -f "$OS/ran" # After a failure, the earlier commands run again too.
  for (( ; ; number++)); do
    [[ -e $folder/$number ]] || break
    note "running command $number of os.commands"
    # To a file: a daemon that a command starts would hold a pipe, and so the step, open.
    (cd / && with_proxy timeout --kill-after=10 $((end > SECONDS ? end - SECONDS : 1)) \
      bash -e -o pipefail "$folder/$number") &>"$OS/output" 3>&- && continue
    status="exited with status $?"
    ((SECONDS < end)) || status="was stopped, as all together may take 1800 s"
    if [[ -e $folder/$number.secret ]]; then
      output="it is a secret, so its output is only in $OS/output"
    else
      tail -n 15 "$OS/output"
      output="its output ends: $(tail -n 3 "$OS/output" | paste -sd ' ' | tail -c 300)"
    fi
    fail "command $number of os.commands $status; $output"
  done
  [[ ! -e $folder/digest ]] || cp "$folder/digest" "$OS/ran"
}
