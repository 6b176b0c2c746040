#compdef neap

local -a job=(
  '*--config[config keys, over those of the job file]:file:_files -g "*.json"'
  '*--set[one config key, over all others]:KEY=VALUE:'
  '--help[show help]'
  '1:job:_files'
)

if (( CURRENT == 2 )); then
  local -a subcommands=(
    'run:run a job, on Kafka or on files'
    'check:load and validate a job'
    'describe:print a descriptor as JSON'
    'test:run busted specs'
    'new:write a small job'
    '--help:show help'
    '--version:print the version'
  )
  _describe command subcommands
  return
fi

shift words
(( CURRENT-- ))
case $words[1] in
  run)
    _arguments $job \
      '--brokers[run on Kafka]:HOST\:PORT:' \
      '--create-topics[create missing topics]:partitions:' \
      '*--input[read an input or table from a file]:ID=PATH:{compset -P "*=" && _files}' \
      '--input-format[what an input line is]:format:(values records kcat)' \
      '--partitions[how many a dumped topic has]:partitions:' \
      '*--output[write an output to a file]:ID=PATH:{compset -P "*=" && _files}' \
      '--output-format[what an output line is]:format:(values records)' \
      '--until[when to stop]:point:(end caught-up never)' \
      '--watch[reload the code when it is saved]' \
      '--state-dir[keep local state here]:folder:_files -/' \
      '--admin[serve metrics, health and a status page]:port:'
    ;;
  check|describe) _arguments $job ;;
  new) _files -/ ;;
  *) _files ;;
esac
