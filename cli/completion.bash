# shellcheck shell=bash
# Completes quiclab's commands, experiments and flags, from its own --help.
_quiclab() {
    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices
    local asked=("$command")
    [[ $command =~ ^(run|crossover)$ && ${COMP_WORDS[2]:--} != -* ]] && asked+=("${COMP_WORDS[2]}")
    if ((COMP_CWORD == 1)); then
        choices=$("$1" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p')
    elif [[ $word == -* ]]; then
        choices=$("$1" "${asked[@]}" --help --no-setup 2>/dev/null | grep -o -- '--[a-z][a-z-]*')
    elif [[ $command =~ ^(run|crossover)$ ]] && ((COMP_CWORD == 2)); then
        choices=$("$1" completion --experiments)
    fi
    # shellcheck disable=SC2207 # zsh has no mapfile
    COMPREPLY=($(compgen -W "${choices:-}" -- "$word" | sort -u))
}
complete -o default -F _quiclab quiclab
