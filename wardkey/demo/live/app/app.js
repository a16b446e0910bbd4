// An EHR launch by SMART App Launch 2, as a public client with PKCE, and then three FHIR reads.

const BLOOD_PRESSURE = "85354-9", SYSTOLIC = "8480-6", DIASTOLIC = "8462-4";
const OPEN_FROM_A_CHART = "Open this app from the Apps tab of a chart in Wardkey.";

const here = `${location.origin}/`;
const given = new URLSearchParams(location.search);
const byId = (id) => document.getElementById(id);

async function json(url, options) {
  const answer = await fetch(url, options);
  if (!answer.ok) throw new Error(`Wardkey answered with status ${answer.status}. ${OPEN_FROM_A_CHART}`);
  return answer.json();
}

function base64url(bytes) {
  return btoa(String.fromCharCode(...new Uint8Array(bytes))).replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");
}

async function askToAuthorize({ clientId, scope, servers }) {
  const server = given.get("iss");
  if (!servers.includes(server)) throw new Error(OPEN_FROM_A_CHART);
  const endpoints = await json(`${server}/.well-known/smart-configuration`);
  const [state, verifier] = [16, 32].map((size) => base64url(crypto.getRandomValues(new Uint8Array(size))));
  const challenge = base64url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier)));
  sessionStorage.setItem(state, JSON.stringify({ server, verifier, tokenUrl: endpoints.token_endpoint }));
  const request = new URLSearchParams({
    response_type: "code", client_id: clientId, redirect_uri: here, scope, state, aud: server,
    launch: given.get("launch"), code_challenge: challenge, code_challenge_method: "S256",
  });
  location.replace(`${endpoints.authorization_endpoint}?${request}`);
}

async function redeemCode({ clientId }) {
  const launch = JSON.parse(sessionStorage.getItem(given.get("state")));
  sessionStorage.clear();
  history.replaceState(null, "", here);
  if (!launch) throw new Error(OPEN_FROM_A_CHART);
  if (given.has("error")) throw new Error("The app was given no access, and has read nothing.");
  const body = new URLSearchParams({
    grant_type: "authorization_code", client_id: clientId, redirect_uri: here, code: given.get("code"),
    code_verifier: launch.verifier,
  });
  return { server: launch.server, ...(await json(launch.tokenUrl, { method: "POST", body })) };
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function readingRow(reading) {
  const [systolic, diastolic] = [SYSTOLIC, DIASTOLIC].map(
    (code) => reading.component?.find((part) => part.code.coding?.some((one) => one.code === code))?.valueQuantity?.value,
  );
  const bar = Object.assign(element("meter"), { min: 80, max: 180, high: 139, optimum: 115, value: systolic ?? 0 });
  bar.ariaLabel = "Systolic pressure";
  const cells = [reading.effectiveDateTime?.slice(0, 10) ?? "", `${systolic ?? "?"}/${diastolic ?? "?"}`, bar];
  return element("tr", ...cells.map((cell) => element("td", cell)));
}

async function show({ server, access_token: token, patient, scope }) {
  const read = (path) => json(`${server}/${path}`, { headers: { Authorization: `Bearer ${token}` } });
  const mayRead = (type) => scope.includes(`/${type}.`); // a patient can untick a kind of record
  const search = async (type, query) => {
    const bundle = mayRead(type) ? await read(`${type}?patient=${patient}&${query}`) : {};
    return (bundle.entry ?? []).map((entry) => entry.resource).filter((one) => one.resourceType === type);
  };
  const [person, readings, medicines] = await Promise.all([
    mayRead("Patient") ? read(`Patient/${patient}`) : {},
    search("Observation", `code=${BLOOD_PRESSURE}&_sort=-date&_count=10`),
    search("MedicationRequest", "status=active"),
  ]);
  const name = person.name?.[0];
  if (name) byId("patient").textContent = [...(name.given ?? []), name.family].join(" ");
  const names = medicines.map((one) => one.medicationCodeableConcept?.text ?? "Unnamed medicine");
  byId("readings").append(...readings.map(readingRow));
  byId("medicines").append(...(names.length ? names : ["None was shared with this app."]).map((one) => element("li", one)));
  byId("status").textContent = "This is what Wardkey let the app read. Each read is in the patient's log.";
  byId("chart").hidden = false;
}

try {
  const settings = await json("settings.json");
  await (given.has("launch") ? askToAuthorize(settings) : show(await redeemCode(settings)));
} catch (error) {
  byId("status").textContent = error.message;
}
