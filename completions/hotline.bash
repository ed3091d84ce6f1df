# shellcheck shell=bash disable=SC2034,SC2154 # _init_completion sets its own variables
#
# Completion for hotline. Commands and options come from the program's own help.

# Offers each line of the input that fits, after the prefix $1.
_hotline_offer() {
  local word
  while IFS= read -r word; do
    printf -v word %q "$word"
    [[ ${1-}$word != "$cur"* || $word == "''" ]] || COMPREPLY+=("${1-}$word")
  done
}

# The same for an item of a list with commas.
_hotline_offer_item() {
  _hotline_offer "${cur%"${cur##*,}"}"
}

_hotline_commands() {
  "$hotline" --help | sed -n '/^Examples:/q; s/^  \([a-z-]*\) .*/\1/p'
}

# Each id, and each name without CSV's quotes and its guard against formulas.
_hotline_sessions() {
  _hotline_offer < <("$hotline" list --format csv 2>/dev/null |
    sed -E '1d; s/^([0-9]+),("(([^"]|"")*)"|([^,]*)),.*/\1\n\3\5/; s/""/"/g' |
    sed -E "s/^'([=+@])/\1/")
  _filedir hotline
}

# The words that an option takes, where its help is a list of them or refers to one.
_hotline_choices() {
  if [[ $1 == *"those below"* ]]; then
    sed -n '/^\(Formats\|Rows\):/,/^$/s/^  \([a-z]*\(, [a-z]*\)*\) .*/\1/p' <<<"$help" |
      tr -s ', ' '\n'
  else
    sed -E 's/ \([^)]*\)//g; s/;.*//; s/,? or /, /' <<<"$1" | grep -xE '[a-z-]+(, [a-z-]+)+' |
      tr -s ', ' '\n'
  fi
}

# Prints "VALUE HELP" for the option $1, or fails if it takes no value.
_hotline_value_of() {
  [[ $1 =~ ^-[[:alnum:]-]+$ ]] &&
    sed -nE "s/^ +($1, --[a-z-]+|(-., )?$1) ([^ ]+) +/\3 /p" <<<"$help" | grep .
}

_hotline_value() {
  case $1 in
    SESSION) _hotline_sessions ;;
    PID*) _hotline_offer_item < <(cat /proc/[0-9]*/comm 2>/dev/null | sort -u) ;;
    UNIT) _hotline_offer < <(systemctl list-units --state=running --plain --no-legend 2>/dev/null |
      cut -d' ' -f1) ;;
    FILE | PATH | DIR | FOLDER) _filedir ;;
    *) _hotline_offer_item < <(_hotline_choices "$2") ;;
  esac
}

_hotline() {
  local cur prev words cword split hotline help usage value i
  _init_completion -s || return
  hotline=${words[0]/#\~\//$HOME/}

  if ((cword == 1)) || [[ ${words[1]} == help ]]; then
    _hotline_offer < <(_hotline_commands && printf '%s\n' --help --version)
    return
  fi
  help=$("$hotline" "${words[1]}" --help 2>/dev/null) || return
  usage=${help%%$'\n'*}

  if [[ $usage == *COMMAND...* ]]; then
    for ((i = 2; i < COMP_CWORD; i++)); do
      [[ ${COMP_WORDS[i]} != -- ]] || { _command_offset $((i + 1)); return; }
    done
  fi

  if value=$(_hotline_value_of "$prev"); then
    _hotline_value "${value%% *}" "${value#* }"
  elif [[ $cur == -* ]]; then
    _hotline_offer < <(sed -nE 's/^ +(-., )?(--[a-z-]+) .*/\2/p' <<<"$help" && echo --help)
  elif [[ $usage == *SESSION* || $usage == *BEFORE* ]]; then
    _hotline_sessions
  elif [[ $usage == *FILE* ]]; then
    _filedir
  fi
}

complete -F _hotline hotline
