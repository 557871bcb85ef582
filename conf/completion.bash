# Bash completion for rankfs, rankfs-cat and rankfs-run.

# Offers the words after the first that begin with the first. Nothing is expanded, because names
# in SOURCE are not to be trusted.
_rankfs_offer() {
    local typed=$1 word
    for word in "${@:2}"; do
        [[ $word == "$typed"* ]] && COMPREPLY+=("$word")
    done
    return 0
}

# Completes the last item of a list of options. Bash replaces only what follows the last "=".
_rankfs_options() {
    local list=$1 item=${1##*,} typed=${1##*=}
    local words=("${@:2}" run= format= pattern= config= log_level= log_color=)
    case $item in
    format=*) words=(auto rankfs kineto execution-trace param flight-recorder parsec jsonl) ;;
    log_level=*) words=(error warning info debug trace) ;;
    log_color=*) words=(0 1 2 3) ;;
    config=*) mapfile -t words < <(compgen -f -- "$typed") ;;
    *=*) words=() ;;
    *) words=("${words[@]/#/${typed%"${list##*,}"}}") ;;
    esac
    _rankfs_offer "$typed" "${words[@]}"
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

_rankfs() {
    local cur prev
    _init_completion -n = || return
    if [[ $prev == -o ]]; then
        _rankfs_options "$cur" exports nolocks ro allow_other allow_root auto_unmount
    elif [[ $prev == --release ]]; then
        _pids
    elif [[ $prev == --older-than ]]; then
        _rankfs_offer "$cur" 12h 7d 30d
    elif [[ $prev == --keep ]]; then
        return
    elif [[ $cur == -* ]]; then
        _rankfs_offer "$cur" -f -n -o --foreground --clean-locks --release --seal --prune --keep \
            --older-than --dry-run --help --version
    else
        _filedir
    fi
}

_rankfs_cat() {
    local cur prev words cword i source=
    _init_completion -n = || return
    for ((i = 1; i < cword; i++)); do
        [[ $source || ${words[i]} == -* || ${words[i - 1]} == @(-o|--set) ]] || source=${words[i]}
    done
    if [[ $prev == -o ]]; then
        _rankfs_options "$cur"
    elif [[ $prev == --set ]]; then
        _rankfs_offer "$cur" {trace_level,progress_timeout,record,abort_after,abort_busy_after,dump}=
        compopt -o nospace
    elif [[ $cur == -* ]]; then
        _rankfs_offer "$cur" -o --check --set --help --version
    elif [[ $source ]]; then
        local folder=${cur%"${cur##*/}"} names
        mapfile -t names < <("$1" -- "${source/#\~/$HOME}" "./$folder" 2>/dev/null |
            sed -E 's,^(dumps|control|export|kineto)$,&/,')
        _rankfs_offer "$cur" "${names[@]/#/$folder}"
        [[ ${COMPREPLY[0]-} != */ ]] || compopt -o nospace
    else
        _filedir
    fi
}

# From the program's name on, the words are completed as that program's own command line.
_rankfs_run() {
    local cur prev words cword i
    _init_completion || return
    for ((i = 1; i < cword; i++)); do
        case ${words[i]} in
        -[dtl] | --dir | --timeout | --abort*-after | --level | --record | --max-size) ((i++)) ;;
        --print-diagnosis | --own | --attach) ((i++)) ;;
        --) ((i++)) && break ;;
        -*) ;;
        *) break ;;
        esac
    done
    if ((i < cword)) || [[ $i == "$cword" && ($cur != -* || $prev == --) ]]; then
        _command_offset "$i"
    elif [[ $prev == -d || $prev == --dir || $prev == --own ]]; then
        _filedir -d
    elif [[ $prev == -l || $prev == --level ]]; then
        _rankfs_offer "$cur" 0 1 2
    elif [[ $prev == --record ]]; then
        _rankfs_offer "$cur" all recent
    elif [[ $prev == --attach ]]; then
        _pids
        _rankfs_offer "$cur" all
    elif [[ $prev == --print-diagnosis ]]; then
        _rankfs_offer "$cur" yes no
    elif ((i == cword)); then
        _rankfs_offer "$cur" --dir --timeout --abort-after --abort-busy-after --level --record \
            --max-size --print-diagnosis --own --quiet --attach --help --version
    fi
}

complete -F _rankfs rankfs
complete -F _rankfs_run rankfs-run
complete -F _rankfs_cat rankfs-cat
