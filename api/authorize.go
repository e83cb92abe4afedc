package api

import "github.com/graphkeep/graphkeep/internal/access"

func (c *call) asks(action access.Action) access.Request {
	return access.Request{Actor: c.actor, Action: action, Graph: c.site.Name}
}

// require checks the caller's action on the call's graph as a whole, or on the cluster if it has none.
func (c *call) require(action access.Action) error { return c.state.Policy.Require(c.asks(action)) }

// requireSome lets through whoever holds the action on any table. A check of the request's own tables must follow.
func (c *call) requireSome(action access.Action) error {
	return c.state.Policy.RequireSome(c.asks(action))
}

// requireTables checks the action on the tables that a request selects or, for nil, on the graph and all its tables.
func (c *call) requireTables(action access.Action, asked []string) error {
	return c.site.Authorize(c.ctx, c.state.Policy, c.asks(action), asked)
}

// requireKeys checks the action on tables that need not exist.
func (c *call) requireKeys(action access.Action, keys ...string) error {
	given := func() ([]string, error) { return keys, nil }
	return c.state.Policy.RequireTables(c.asks(action), len(keys) == 0, given)
}

func (c *call) mayChange(keys ...string) error { return c.requireKeys(access.Change, keys...) }

// hidden returns what tells the tables that a listing leaves out, since the caller may not read them.
func (c *call) hidden() func(key string) bool { return c.denied(access.Read) }

// denied returns what tells the tables on which the caller lacks an action.
func (c *call) denied(action access.Action) func(key string) bool {
	policy, request := c.state.Policy, c.asks(action)
	all := policy.PermitsAll(request)
	return func(key string) bool { return !all && !policy.Permits(request.On(key)) }
}
