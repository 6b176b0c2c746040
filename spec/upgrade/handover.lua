-- Hands the runs of spec/upgrade/jobs.lua from one build of Neap to another. A *site* is where one of the jobs runs:
--
--   folder, state            the job's folder, and its --state-dir
--   arguments                the flags that give it its streams
--   feed(partition, lines)   appends to its input
--   checkpoint()             some value that changes with its checkpoints
--   has_unread(id)           whether the checkpoint leaves records of that partition_by unread
--   output()                 the lines that it has sent
local command = require "spec.support.command"
local jobs = require "spec.upgrade.jobs"
local json = require("neap").json

local handover = {}

-- Whether a process has ended, in the release's words for a format that it does not know.
function handover.has_refused(process)
  if process:is_running() or process.status == 0 or process.status > 2 then return false end
  local log = process:stderr()
  return (log:find "newer Neap" or log:find "newer format" or log:find "newer than this Neap"
    or log:find "and this Neap reads") ~= nil
end

function handover.builds()
  local built = command.run({}, { program = "scripts/dev/lib/build-release", timeout_ms = 600000 })
  assert(built.status == 0, built.stderr)
  return {
    -- On the system's librdkafka: the release skips input on some later ones.
    release = { program = command.lines(built.stdout)[1], library_path = false },
    current = { program = command.neap },
  }
end

local Runs = {}
Runs.__index = Runs

-- Both jobs, each at the site that `make_site(descriptor)` gives. They run side by side, to share the waits.
function handover.prepare(make_site, guarantee)
  local runs = setmetatable({ sites = {}, fed = 0, guarantee = guarantee }, Runs)
  for _, name in ipairs { "task", "graph" } do runs.sites[name] = make_site(jobs[name].descriptor) end
  return runs
end

-- Gives the jobs their events up to this one, or else all.
function Runs:feed(last)
  local partitions = { [0] = {}, {} }
  for id = self.fed + 1, last or #jobs.events do
    table.insert(partitions[jobs.events[id].partition], json.encode(jobs.events[id]))
    self.fed = id
  end
  for _, site in pairs(self.sites) do
    for partition, lines in pairs(partitions) do
      if #lines > 0 then site.feed(partition, lines) end
    end
  end
end

-- From now on the jobs run from what this build's `neap describe` prints.
function Runs:save_descriptors(build)
  for _, site in pairs(self.sites) do
    local described = command.run({ "describe", site.folder }, { program = build.program })
    assert(described.status == 0, described.stderr)
    site.saved = command.write(site.folder .. "/saved.json", described.stdout)
  end
end

-- Returns the processes, by job. `sites` defaults to all.
function Runs:spawn(build, ending, gate, sites)
  local processes = {}
  for name, site in pairs(sites or self.sites) do
    processes[name] = command.spawn({ "run", site.saved or site.folder, site.arguments, "--state-dir", site.state,
      "--until", ending, "--set", "job.guarantee=" .. self.guarantee, "--set", "task.commit.ms=100",
    }, { program = build.program,
      env = { LD_LIBRARY_PATH = build.library_path, GATE = gate, LAST_RUN = ending == "end" and "yes" } })
  end
  return processes
end

function handover.expect_status(processes, status)
  for name, process in pairs(processes) do
    local result = process:wait()
    assert(result.status == status, ("the %s ended with status %d:\n%s"):format(name, result.status, result.stderr))
  end
end

-- Leaves local copies from one run, and later checkpoints from a second that `signal` ends in mid-stream.
function Runs:begin(build, signal)
  self:feed(200)
  handover.expect_status(self:spawn(build, "caught-up"), 0)
  local first = { task = self.sites.task.checkpoint(), graph = self.sites.graph.checkpoint() }
  self:feed(400)
  local gate = signal == "KILL" and "results" or "by-user"
  local processes = self:spawn(build, "never", gate)
  processes.graph:wait_for_log "asked for a retry"
  for name, process in pairs(processes) do
    local site = self.sites[name]
    process:wait_until(function()
      return site.checkpoint() ~= first[name] and (name == "task" or site.has_unread(gate)) or command.sleep(40)
    end, "a checkpoint")
  end
  for _, process in pairs(processes) do process:signal(signal) end
  handover.expect_status(processes, signal == "KILL" and 137 or 0)
  assert(self.sites.graph.has_unread(gate), "no repartition records were left unread")
end

local function spawn_last(self, build, sites)
  self:feed()
  command.sleep(2 * jobs.task.TIMER_MS) -- So that every timer is due.
  return self:spawn(build, "end", nil, sites)
end

function Runs:finish(build)
  handover.expect_status(spawn_last(self, build), 0)
end

-- A site's checkpoint, and the bytes of its local copies.
local function stored(site)
  local found = { checkpoint = site.checkpoint() }
  for _, path in ipairs(command.lines(command.run({ site.folder, "-name", "*.mdb" }, { program = "find" }).stdout)) do
    found[path] = command.read(path)
  end
  return found
end

-- The older build finishes each job. Or it refuses the job and leaves it as it was, and the newer one finishes it.
function Runs:finish_or_refuse(older, newer)
  local before, refused = { task = stored(self.sites.task), graph = stored(self.sites.graph) }, {}
  for name, process in pairs(spawn_last(self, older)) do
    local result = process:wait()
    if result.status ~= 0 then
      assert(handover.has_refused(process), result.stderr)
      refused[name] = self.sites[name]
      local after = stored(refused[name])
      for what, content in pairs(before[name]) do
        assert(after[what] == content, ("it changed %s, though it said:\n%s"):format(what, result.stderr))
      end
    end
  end
  handover.expect_status(spawn_last(self, newer, refused), 0)
end

-- The first of the lines that were sent too often or too seldom.
function Runs:faults()
  local surplus, faults = {}, {}
  for name, site in pairs(self.sites) do
    for _, line in ipairs(jobs[name].expected()) do surplus[line] = (surplus[line] or 0) - 1 end
    for _, line in ipairs(site.output()) do surplus[line] = (surplus[line] or 0) + 1 end
  end
  for line, count in pairs(surplus) do
    if count ~= 0 then faults[#faults + 1] = ("%s (%+d)"):format(line:gsub("long[long]+", "long"), count) end
  end
  table.sort(faults)
  return table.move(faults, 1, 20, 1, {})
end

return handover
