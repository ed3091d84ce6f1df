#compdef hotline
#
# Completion for hotline. The program says what to offer: see client/cli/completion.h.

_hotline() {
  local MATCH MBEGIN MEND
  local -a answer candidates expl
  answer=("${(@f)$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  local action=$answer[1] kept=$answer[2]

  if [[ $action == command ]]; then
    shift $((kept + 1)) words
    ((CURRENT -= kept + 1))
    _normal
    return
  fi

  # _describe takes WORD:DESCRIPTION, with a backslash before each : and \ in them.
  candidates=("${(@)${(@)answer[3,-1]//(#m)[:\\]/\\$MATCH}%$'\t'}")
  candidates=("${(@)candidates/$'\t'/:}")
  compset -p $#kept

  case $action in
    words) _describe argument candidates ;;
    list) _describe item candidates -qS , ;;
    sessions)
      _alternative 'sessions:session:{_describe session candidates}' \
        'files:session file:_files -g "*.hotline"'
      ;;
    files) _files ;;
    folders) _files -/ ;;
    processes)
      _wanted processes expl process compadd -qS , - ${(fu)"$(cat /proc/<->/comm 2>/dev/null)"}
      ;;
    units)
      _wanted units expl unit compadd - \
        ${${(f)"$(systemctl list-units --state=running --plain --no-legend 2>/dev/null)"}%% *}
      ;;
    *) return 1 ;;
  esac
}

_hotline "$@"
