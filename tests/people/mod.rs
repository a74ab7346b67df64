//! Journeys in which people answer tasks, and repair runs.

mod sign_off;
