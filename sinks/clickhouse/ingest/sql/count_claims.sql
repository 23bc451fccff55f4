SELECT count() AS claims FROM stored_claims
