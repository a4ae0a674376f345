# The specs that depend on the kernel, on an older one than most hosts have.

GUEST_SPEC ?= spec/bpf_load_spec.lua spec/cgroup_spec.lua spec/partition_spec.lua \
	spec/partition_hotplug_spec.lua spec/partition_policy_spec.lua spec/kernel_trees_spec.lua

.PHONY: test-guest

test-guest: ## Run the cgroup and BPF specs, or GUEST_SPEC=file, on Linux 6.1 with cgroup v2 and 8 CPUs
	@$(INSTALL_FOR) build guest
	@$(MAKE) $(IN_PARALLEL) --silent all workloads
	@sh tools/guest/run.sh $(BUILD) $(GUEST_SPEC)
