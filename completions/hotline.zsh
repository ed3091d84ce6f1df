#compdef hotline
#
# Completion for hotline. Commands and options come from the program's own help.

_hotline_commands() {
  local -a commands=(${(f)"$($hotline --help | sed -n '/^Examples:/q; s/^  \([a-z-]*\)  */\1:/p')"})
  _describe -t commands command commands
}

# Each id, and each name without CSV's quotes and its guard against formulas.
_hotline_sessions() {
  local -a sessions=(${(f)"$($hotline list --format csv 2>/dev/null |
    sed -E '1d; s/^([0-9]+),("(([^"]|"")*)"|([^,]*)),.*/\1\n\3\5/; s/""/"/g' |
    sed -E "s/^'([=+@])/\1/")"})
  _alternative 'sessions:session:compadd -a sessions' 'files:session file:_files -g "*.hotline"'
}

_hotline_processes() {
  _sequence compadd - ${(fu)"$(cat /proc/<->/comm 2>/dev/null)"}
}

_hotline_units() {
  compadd - ${${(f)"$(systemctl list-units --state=running --plain --no-legend 2>/dev/null)"}%% *}
}

# Sets REPLY to what completes a value that is called $1 and has the help $2.
_hotline_action() {
  local list=${${${2// \([^)]#\)}%%;*}/(,|) or /, }

  case $1 in
    SESSION) REPLY=_hotline_sessions ;;
    PID*) REPLY=_hotline_processes ;;
    UNIT) REPLY=_hotline_units ;;
    FILE | PATH | DIR | FOLDER) REPLY=_files ;;
    *)
      if [[ $2 == *"those below"* ]]; then
        list=${(j:, :)${(f)"$(sed -n '/^\(Formats\|Rows\):/,/^$/s/^  \([a-z]*\(, [a-z]*\)*\) .*/\1/p' <<<$help)"}}
      fi
      if [[ $list != [a-z-]##(, [a-z-]##)## ]]; then
        REPLY=' '
      elif [[ $1 == LIST ]]; then
        REPLY="_sequence compadd - ${list//,}"
      else
        REPLY="(${list//,})"
      fi
      ;;
  esac
}

_hotline() {
  local hotline=${~words[1]} help line meaning value REPLY
  local -a specs match mbegin mend

  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    _hotline_commands
    return
  fi
  help=$($hotline $words[2] --help 2>/dev/null) || return

  for line in ${(f)help}; do
    [[ $line =~ '^ +((-.), )?(--[a-z-]+) ([^ ]*) +(.*)' ]] || continue
    local short=$match[2] long=$match[3] name=$match[4] text=$match[5]
    meaning="[${text//(#b)([][:\\])/\\$match[1]}]"
    _hotline_action "$name" "$text"
    value=${name:+:${${name:l}//:/\\:}:$REPLY}
    specs+=("*$long${name:+=}$meaning$value" ${short:+"*$short${name:++}$meaning$value"})
  done

  case ${help%%$'\n'*} in
    *COMMAND...*) specs+=('(-)*::command: _normal') ;;
    *SESSION* | *BEFORE*) specs+=('*:session:_hotline_sessions') ;;
    *FILE*) specs+=('*:file:_files') ;;
  esac

  shift words
  ((CURRENT--))
  _arguments -s -S '(- *)--help[describe the command]' $specs
}

_hotline "$@"
