local command = require "spec.support.command"
local handover = require "spec.upgrade.handover"
local json = require("neap").json
local stored_join = require "spec.upgrade.stored_join"

local function on_files(description)
  local code = description.task and "task" or "streams"
  local folder = command.folder {
    ["code.lua"] = description[code], ["0"] = "", ["1"] = "",
    ["job.lua"] = ([[
      local neap = require "neap"
      local given = neap.json.decode(%q)
      return neap.application {
        name = "upgraded", %s = "code", inputs = { input = {} }, outputs = given.outputs, stores = given.stores,
      }]]):format(json.encode { outputs = description.outputs, stores = description.stores }, code),
  }
  local site = { folder = folder, state = folder .. "/state", arguments = {
    "--input", "input=" .. folder .. "/0", "--input", "input=" .. folder .. "/1",
    "--output", "output=" .. folder .. "/output", "--output-format", "values" } }
  function site.feed(partition, lines) command.append(folder .. "/" .. partition, table.concat(lines, "\n") .. "\n") end
  function site.checkpoint() return command.read(site.state .. "/files/upgraded-1/0/checkpoint") end
  function site.output() return command.lines(command.read(folder .. "/output")) end
  -- Nothing else in a checkpoint is JSON with these fields.
  function site.has_unread(id) return site.checkpoint():find(id == "results" and '"text":' or '"user":') ~= nil end
  return site
end

describe("a run on files", function()
  local builds

  lazy_setup(function() builds = handover.builds() end)
  after_each(command.clean_up)

  for _, signal in ipairs { "TERM", "KILL" } do
    it(("that the release left at SIG%s is finished exactly, from its saved descriptor"):format(signal), function()
      local runs = handover.prepare(on_files, "at_least_once")
      runs:save_descriptors(builds.release)
      runs:begin(builds.release, signal)
      runs:finish(builds.current)
      assert.are.same({}, runs:faults())
    end)

    it(("that this build left at SIG%s is finished exactly by the release, or refused"):format(signal), function()
      local runs = handover.prepare(on_files, "at_least_once")
      runs:begin(builds.current, signal)
      runs:finish_or_refuse(builds.release, builds.current)
      assert.are.same({}, runs:faults())
    end)
  end

  it("joins with the entries that the release stored, until they expire", function()
    stored_join.check(on_files(stored_join.descriptor), builds)
  end)

  it("that the release has ended is not ended again", function()
    local runs = handover.prepare(on_files, "at_least_once")
    runs:begin(builds.release, "TERM")
    runs:finish(builds.release)
    runs:finish(builds.current)
    assert.are.same({}, runs:faults())
  end)

  it("from a descriptor that this build saved is exact in the release, or refused", function()
    local runs = handover.prepare(on_files, "at_least_once")
    runs:begin(builds.release, "TERM")
    runs:save_descriptors(builds.current)
    runs:finish_or_refuse(builds.release, builds.current)
    assert.are.same({}, runs:faults())
  end)
end)
