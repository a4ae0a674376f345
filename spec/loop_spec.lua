local rig = require("spec.support.rig")

describe("the loop", function()
  local work = "local goal = os.clock() + 0.003 while os.clock() < goal do end"
  local waits =
    { ["wait for no time"] = "agent.sleep(0)", ["take turns"] = work .. " agent.sleep(0.001)" }

  for title, wait in pairs(waits) do
    it("hears of exits and signals while tasks " .. title, function()
      local policy = rig.policy(([[
        local function toil()
          while true do %s end
        end
        agent.after(0, toil)
        agent.after(0, toil)
        agent.after(0, function() print("status", agent.exec({ "true" }).status) end)
      ]]):format(wait))
      local child = rig.start { rig.agent, "run", policy }
      child:await("status\t0")
      child:signal("TERM")
      assert.equal(0, child:wait().status)
    end)
  end
end)
