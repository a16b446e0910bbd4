"""Names and places to make people from. The towns are invented."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heritage:
    share: float
    race: tuple[str, str]  # a CDC race code and its name
    hispanic: bool
    female: str  # each of these three is a list of names, parted by spaces
    male: str
    family: str


WHITE = Heritage(
    0.52, ("2106-3", "White"), False,
    "Abigail Alice Anneliese Beth Carol Chloé Claire Diane Eleanor Erin Frances Greta Hannah Irene Joan Judith Leah "
    "Maeve Molly Nora Paige Renée Ruth Siobhán Tess Zoë",
    "Adam Alan Bruce Callum Colin Dennis Elliot Frank Gordon Henry Ian Joel Keith Liam Martin Neil Owen Peter Russell "
    "Seán Simon Søren Theo Walter",
    "Abbott Ashworth Bergström Brandt Calloway Castellano Côté Delaney Dvořák Eastman Fairbanks Gallagher Halvorsen "
    "Hartley Ingram Jablonski Kessler Kowalczyk Lindgren Lockhart MacAllister Mercer Müller Novak O'Connell Pemberton "
    "Quinlan Radcliffe Rosenthal Sokolov Thorne Underhill Vance Whitaker Yardley",
)  # fmt: skip
HISPANIC = Heritage(
    0.21, ("2106-3", "White"), True,
    "Adriana Beatriz Camila Carmen Elena Inés Isabel Lucía Marisol Mónica Paloma Rocío Sofía Valeria Ximena",
    "Andrés César Diego Emilio Héctor Iván Joaquín José Luis Mateo Rafael Ramón Raúl Tomás",
    "Acosta Benítez Cárdenas Domínguez Escobar Fuentes Gutiérrez Ibáñez Jiménez Lozano Montoya Muñoz Núñez Orozco Peña "
    "Quintero Salazar Valdés Zúñiga",
)  # fmt: skip
BLACK = Heritage(
    0.15, ("2054-5", "Black or African American"), False,
    "Aaliyah Abena Amara Brianna Danielle Denise Gloria Imani Jasmine Loretta Monique Naomi Simone Yvonne",
    "André Calvin Cedric Darius Desmond Emeka Isaiah Jerome Kwame Malcolm Marcus Reggie Terrence Xavier",
    "Adeyemi Baptiste Boateng Broussard Coleman Diallo Freeman Gaines Holloway Jean-Louis Merriweather Mosley Okafor "
    "Prewitt Toussaint Winslow",
)  # fmt: skip
ASIAN = Heritage(
    0.12, ("2028-9", "Asian"), False,
    "Amy Anjali Christine Grace Hana Jenny Lily Maya Mei Mina Nina Priya Thảo Vivian",
    "Alex Arjun Daniel David Eric Jun Ken Kevin Minh Ravi Sam Victor Wei",
    "Banerjee Chaudhry Chen Choi Huang Iyer Liang Matsuda Nakamura Nguyễn Park Patel Phạm Trần Zhou",
)  # fmt: skip
HERITAGES = (WHITE, HISPANIC, BLACK, ASIAN)

STREETS = (
    "Alder Street", "Birch Lane", "Canal Road", "Chestnut Avenue", "Ferry Street", "Foundry Row", "Juniper Court",
    "Meadow Drive", "Mill Road", "Orchard Way", "Quarry Hill Road", "Willow Terrace",
)  # fmt: skip
STATE = "MA"
# No ZIP code in use begins with 000.
TOWNS = (("Larkhaven", "00011"), ("East Larkhaven", "00012"), ("Wrenmoor", "00024"), ("Tansy Falls", "00037"))
