package tui

import tea "charm.land/bubbletea/v2"

// planApproved is the message that ends planning.
const planApproved = "I approve the plan. Carry it out."

// plan makes the next turns read-only until a plan is approved. With nothing to plan, it also goes back.
func (m *model) plan(request string) tea.Cmd {
	m.Template.Plan = request != "" || !m.Template.GetPlan()
	switch {
	case request != "":
		return m.say(request)
	case m.Template.GetPlan():
		m.tell("The next turns only plan. Nothing changes until you approve a plan.")
	default:
		m.tell("No longer planning.")
	}
	return nil
}

// offerPlan asks about the plan that a turn has answered with. Typing takes the menu away, and the message revises the plan.
func (m *model) offerPlan() {
	choices := []Choice{{Label: "Keep planning", Detail: "or just say what to change"}, {Label: "Approve the plan", Detail: "agents can then propose changes"}}
	m.menu = &menu{title: "Carry out this plan?", matches: choices, choose: func(chosen Choice, _ bool) tea.Cmd {
		if chosen != choices[1] {
			return nil
		}
		m.Template.Plan = false
		return m.say(planApproved)
	}}
}
