//! `DLOCK.DOCTOR`.

use crate::ffi::{Call, Command};
use crate::server;
use dlock_core::{NO_HAZARD, Refusal};

pub struct Doctor;

impl Command for Doctor {
    type Error = Refusal;

    fn run(call: &Call<'_>) -> Result<(), Refusal> {
        let hazards = server::hazards(call.context);
        call.context.reply_array(hazards.len().max(1));
        if hazards.is_empty() {
            call.context.reply_status(NO_HAZARD);
        }
        hazards.iter().for_each(|hazard| call.context.reply_status(&hazard.to_string()));
        Ok(())
    }
}
