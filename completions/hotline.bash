# shellcheck shell=bash disable=SC2034,SC2154 # _init_completion sets its own variables
#
# Completion for hotline. The program says what to offer: see client/cli/completion.h.

# Offers the first field of each line of the input that fits, after $kept.
_hotline_offer() {
  local word
  while IFS=$'\t' read -r word _; do
    printf -v word %q "$word"
    [[ $kept$word != "$cur"* || $word == "''" ]] || COMPREPLY+=("$kept$word")
  done
}

# Completes the command line that starts at words[$1]. COMP_WORDS is also split at = and :.
_hotline_command_line() {
  local IFS='' i=0
  local before="${words[*]:0:$1}"
  while [[ $before ]]; do
    before=${before:${#COMP_WORDS[i++]}}
  done
  IFS=$' \t\n'
  _command_offset $i
}

_hotline() {
  local cur prev words cword action kept candidates
  _init_completion -n =: || return

  { read -r action && IFS= read -r kept && candidates=$(cat); } < <(
    "${words[0]/#\~\//$HOME/}" __complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null
  ) || return

  # Readline replaces only what follows the = of --option=value.
  if [[ $kept == --*=* ]]; then
    cur=${cur#*=} kept=${kept#*=}
  fi

  case $action in
    command) _hotline_command_line $((kept + 1)) ;;
    files) _filedir ;;
    folders) _filedir -d ;;
    processes) _hotline_offer < <(cat /proc/[0-9]*/comm 2>/dev/null | sort -u) ;;
    units) _hotline_offer < <(systemctl list-units --state=running --plain --no-legend 2>/dev/null |
      cut -d' ' -f1) ;;
    sessions)
      _hotline_offer <<<"$candidates"
      _filedir hotline
      ;;
    *) _hotline_offer <<<"$candidates" ;;
  esac
  [[ $action == command ]] || __ltrim_colon_completions "$cur"
}

complete -F _hotline hotline
