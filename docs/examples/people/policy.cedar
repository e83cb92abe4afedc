permit (principal == Actor::"operator", action, resource);

// A scheduler may optimize, and cannot read a row.
permit (principal == Actor::"scheduler", action == Action::"maintain", resource == Graph::"people");
