-- The job of every case. The spec supplies two modules: `plan`, which says what the job does, and `life`, which differs
-- after each restart and reload.
local life = require "life"
local plan = require "plan"

plan.descriptor.config["task.max.concurrency"] = life.concurrency
return require("neap").application(plan.descriptor)
