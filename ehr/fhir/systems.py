"""The URIs of common code systems."""

HL7 = "http://terminology.hl7.org/CodeSystem/"  # followed by the name of one of HL7's own
ACT_CODE, ACT_REASON, CONFIDENTIALITY = HL7 + "v3-ActCode", HL7 + "v3-ActReason", HL7 + "v3-Confidentiality"
SNOMED = "http://snomed.info/sct"
LOINC = "http://loinc.org"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
CVX = "http://hl7.org/fhir/sid/cvx"
ICD10CM = "http://hl7.org/fhir/sid/icd-10-cm"
UCUM = "http://unitsofmeasure.org"
