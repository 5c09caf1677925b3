function __ingot_completions
    set --local typed (commandline -opc)
    set --local program (string replace --regex '^~' $HOME -- $typed[1])
    $program --complete $typed[2..] (commandline -ct)
end
complete --command ingot --arguments '(__ingot_completions)'
