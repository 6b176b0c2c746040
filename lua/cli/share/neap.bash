# shellcheck shell=bash
# Completes `neap` in bash. Flags and their choices come from the command's own help.

_neap() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words=''
    if ((COMP_CWORD == 1)); then
        words='run check describe test new --help --version'
    elif [[ $current == -* ]]; then
        words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p')
    elif [[ $previous == --* ]]; then
        words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
            awk -v flag="$previous" '$1 == flag && gsub(/\|/, " ", $2) { print $2 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _neap neap
