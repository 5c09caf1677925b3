#compdef ingot
local -a found
found=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}")"})
if ((${#found} == 0)); then
  compset -P '-*='
  _files
elif [[ $found[1] == *= ]]; then
  compadd -S '' -a found # a setting's value follows its key at once
else
  compadd -a found
fi
