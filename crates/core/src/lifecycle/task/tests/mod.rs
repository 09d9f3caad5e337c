mod escalation;
mod fixture;
mod messages;
mod scheduling;
mod speculation;
mod transitions;
