package main

// The embedded Temporal looks up a schedule's CRON_TZ, and a container may have no time zone database.
import _ "time/tzdata"
