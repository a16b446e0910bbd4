"""What Wardkey knows about FHIR R4. Nothing here touches the database."""
