# shellcheck shell=bash
# Completion for crosstrace in Bash. The program itself knows its commands and flags.

_crosstrace() {
  mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _crosstrace crosstrace
