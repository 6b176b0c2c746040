-- Jobs with a real schema registry and Confluent's Python client. Both are slow to start, so the parts in
-- spec/kafka/schemas share them. Each part is a chunk that takes the registry.
local Registry = require "spec.support.registry"
local command = require "spec.support.command"

describe("with a schema registry,", function()
  local registry = Registry.start()

  teardown(function() registry:stop() end)
  after_each(command.clean_up)

  for _, part in ipairs { "exchange", "subjects", "tables", "bad_records", "outage" } do
    assert(loadfile(("spec/kafka/schemas/%s.lua"):format(part), "t", _ENV))(registry)
  end
end)
