#compdef crosstrace
# Completion for crosstrace in Zsh. The program itself knows its commands and flags.

local -a candidates=(${(f)"$($words[1] complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if ((${#candidates})); then compadd -a candidates; else _files; fi
