complete --command ingot --arguments '(ingot --complete (commandline -opc)[2..] (commandline -ct))'
