return require "methods" (require "plan", require("world").new)
